#include "queue/order.h"

#include "base/deadline.h"
#include "queue/append.h"
#include "queue/sync.h"

#include <hq/native.h>

/* How long a query of a shared stream gives its own record to complete. */
#define GRACE_IF_IDLE_NS (100 * HQI_MILLISECOND)
#define GRACE_IF_UNKNOWN_NS HQI_MILLISECOND

hq_status hqi_queue_wait(hq_queue *queue, hqi_point point) {
    HQI_TRY(hqi_queue_lock(queue));
    const bool needed = !hqi_queue_can_drop_wait(queue, point);
    const hq_status status = needed ? hqi_queue_reserve(queue, 1, HQI_WAIT_SIZE, 0) : HQ_OK;
    if (needed && status == HQ_OK)
        hqi_queue_append_wait(queue, point);
    hqi_queue_unlock_and_issue(queue);
    return status;
}

/* Gives an owned point. Never stays for a shared queue: the caller has a timeout to keep. */
static hq_status take_tail(hq_queue *queue, hqi_point *tail) {
    HQI_TRY(queue->stream ? hqi_pool_ready() : hqi_check_process());
    hqi_lock_take(&queue->timeline.lock);
    const hq_status status = hqi_queue_reserve_tail(queue);
    if (status == HQ_OK)
        *tail = hqi_point_retain(hqi_queue_tail(queue));
    const hqi_duty duty = hqi_queue_unlock(queue);
    hqi_duty_drive(&duty);
    hqi_point_release(duty.issued);
    return status;
}

/* Every query of a shared stream needs a record of its own, and a fresh record is never complete at
 * once. So this looks for other signs of work first, and says how long the record may then take. */
static hq_status probe_shared(hq_queue *queue, uint64_t *grace_ns) {
    hqi_stream *stream = queue->stream;
    hqi_lock_take(&queue->timeline.lock);
    const bool shared = queue->shared;
    hq_status status = HQ_OK;
    if (shared)
        status = hqi_point_is_complete(hqi_timeline_now(&queue->timeline))
                     ? hqi_queue_reserve(queue, 0, 0, 0)
                     : HQ_NOT_READY;
    const hqi_point known = shared ? hqi_point_retain(hqi_queue_known_tail(queue)) : (hqi_point){0};
    hqi_lock_give(&queue->timeline.lock);
    if (status == HQ_OK && !hqi_point_poll(known))
        status = HQ_NOT_READY;
    hqi_point_release(known);
    if (status != HQ_OK || !shared)
        return status;
    *grace_ns = GRACE_IF_UNKNOWN_NS;
    if (hqi_stream_table(stream)->stream_query) {
        *grace_ns = GRACE_IF_IDLE_NS;
        HQI_CALL(status, queue->device, stream_query, &stream->site);
    }
    return status == HQ_NOT_READY ? status : HQ_OK; /* the record will find any fault */
}

hq_status hq_queue_query(hq_queue *queue) {
    HQI_REQUIRE(queue);
    HQI_TRY(hqi_check_process());
    uint64_t grace_ns = 0;
    if (queue->stream)
        HQI_TRY(probe_shared(queue, &grace_ns));
    hqi_point tail = {0};
    HQI_TRY(take_tail(queue, &tail));
    size_t index = 0;
    if (grace_ns)
        hqi_await_any(&tail, 1, HQI_AWAIT_SLEEP, hqi_deadline(grace_ns), &index);
    const hq_status status = hqi_point_poll(tail) ? hqi_point_status(tail) : HQ_NOT_READY;
    hqi_point_release(tail);
    return status;
}

hq_status hq_queue_sync(hq_queue *queue, uint64_t timeout_ns) {
    HQI_REQUIRE(queue);
    hqi_sync sync = {.call = __func__, .timeout_ns = timeout_ns};
    if (timeout_ns == 0 && queue->stream && !hqi_forked() &&
        !hqi_timeline_needs_this_thread(&queue->timeline, UINT64_MAX)) {
        const hq_status status = hq_queue_query(queue);
        return status == HQ_NOT_READY ? hqi_sync_timed_out(&sync) : status;
    }
    hqi_point tail = {0};
    HQI_TRY(take_tail(queue, &tail));
    return hqi_sync_and_release(&sync, tail);
}

hq_status hq_queue_recover(hq_queue *queue) {
    HQI_REQUIRE(queue);
    HQI_TRY(hqi_queue_lock(queue));
    const bool drains = hqi_queue_needs_drain(queue);
    hq_status status =
        hqi_queue_reserve(queue, 1U + drains, HQI_WAIT_SIZE + HQI_RECOVER_SIZE, drains);
    hqi_source *span = status == HQ_OK ? hqi_timeline_new_span(&queue->timeline) : NULL;
    if (span) {
        hqi_queue_append_drain(queue);
        hqi_timeline_append_recover(&queue->timeline, span);
    } else if (status == HQ_OK) {
        status = HQI_OUT_OF_MEMORY("a recover");
    }
    hqi_queue_unlock_and_issue(queue);
    return status;
}

hq_status hq_queue_native(hq_queue *queue, void **out) {
    HQI_REQUIRE_OUT(out);
    HQI_REQUIRE(queue);
    HQI_TRY(hqi_check_process());
    HQI_TRY(hqi_device_require_native(queue->device, "stream"));
    if (hqi_timeline_needs_this_thread(&queue->timeline, UINT64_MAX))
        return HQI_ERROR(HQ_ERR_DEADLOCK,
                         "%s would wait for ever: a task of this thread holds %s back", __func__,
                         hqi_timeline_label(&queue->timeline).text);
    HQI_TRY(hqi_queue_lock(queue));
    queue->shared = true;
    hqi_queue_unlock_and_issue(queue);
    *out = queue->stream->site.stream;
    return HQ_OK;
}
