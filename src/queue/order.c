#include "queue/order.h"

#include "base/deadline.h"
#include "base/settings.h"
#include "queue/sync.h"
#include "queue/team.h"

#include <hq/native.h>

hq_status hqi_queue_wait(hq_queue *queue, hqi_point point, hqi_wait_kind kind) {
    HQI_TRY(hqi_queue_admit(queue, point));
    hqi_lock_take(&queue->timeline.lock);
    const bool needed = !hqi_queue_can_drop_wait(queue, point);
    const hq_status status = needed ? hqi_queue_reserve(queue, 1, HQI_WAIT_SIZE, 0) : HQ_OK;
    if (needed && status == HQ_OK)
        hqi_queue_append_wait(queue, point, kind);
    hqi_queue_note_empty_wait(queue, point);
    hqi_queue_unlock_and_issue(queue);
    return status;
}

/* Gives an owned point. Never stays for a shared queue: the caller has a timeout to keep. */
static hq_status take_tail(hq_queue *queue, hqi_native_kind kind, hqi_point *tail) {
    if (queue->stream)
        HQI_TRY(hqi_threads_ready());
    hqi_lock_take(&queue->timeline.lock);
    const hq_status status = hqi_queue_reserve_tail(queue, kind);
    if (status == HQ_OK)
        *tail = hqi_point_retain(hqi_queue_tail(queue, kind));
    hqi_queue_unlock_and_drive(queue);
    return status;
}

hq_status hq_queue_query(hq_queue *queue) {
    HQI_REQUIRE(queue);
    HQI_TRY(hqi_device_check_process(queue->device));
    uint64_t grace_ns = 0;
    HQI_TRY(hqi_shared_probe(queue, &grace_ns));
    hqi_point tail = {0};
    HQI_TRY(take_tail(queue, HQI_NATIVE_PLAIN, &tail));
    size_t index = 0;
    if (grace_ns)
        hqi_await_any(&tail, 1, HQI_AWAIT_SLEEP, hqi_deadline(grace_ns), &index);
    const hq_status status = hqi_point_poll(tail) ? hqi_point_status(tail) : HQ_NOT_READY;
    hqi_point_release(tail);
    return status;
}

/* A CPU queue with nothing to wait for or report. With no owner, its owner's fields can be read. */
static bool is_idle_and_healthy(hqi_timeline *timeline) {
    hqi_lock_take(&timeline->lock);
    const bool fine = !timeline->active && !timeline->failed;
    if (fine)
        hqi_point_follow(hqi_timeline_now(timeline));
    hqi_lock_give(&timeline->lock);
    return fine;
}

hq_status hq_queue_sync(hq_queue *queue, uint64_t timeout_ns) {
    HQI_REQUIRE(queue);
    HQI_TRY(hqi_device_check_process(queue->device));
    hqi_sync sync = {.call = __func__, .timeout_ns = timeout_ns};
    if (timeout_ns == 0 && queue->stream &&
        !hqi_timeline_needs_this_thread(&queue->timeline, UINT64_MAX)) {
        const hq_status status = hq_queue_query(queue);
        return status == HQ_NOT_READY ? hqi_sync_timed_out(&sync) : status;
    }
    if (queue->stream)
        HQI_TRY(hqi_shared_check(queue));
    else if (!hqi_checking() && is_idle_and_healthy(&queue->timeline))
        return HQ_OK;
    hqi_point tail = {0};
    HQI_TRY(take_tail(queue, hqi_sync_native_kind(&sync), &tail));
    /* A thread that is in a piece could neither keep a timeout nor raise the alarm. */
    if (timeout_ns == HQ_FOREVER && atomic_load(&queue->team) && !hqi_settings()->hang_ns)
        hqi_team_visit(queue, tail);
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
    HQI_TRY(hqi_device_check_process(queue->device));
    HQI_TRY(hqi_device_require_native(queue->device, "stream"));
    if (hqi_timeline_needs_this_thread(&queue->timeline, UINT64_MAX))
        return HQI_ERROR(HQ_ERR_DEADLOCK,
                         "%s would wait for ever: a task of this thread holds %s back", __func__,
                         hqi_timeline_label(&queue->timeline).text);
    HQI_TRY(hqi_threads_ready());
    hqi_lock_take(&queue->timeline.lock);
    if (!atomic_exchange(&queue->shared, true))
        hqi_shared_count(queue);
    hqi_queue_unlock_and_issue(queue);
    *out = queue->stream->site.stream;
    return HQ_OK;
}
