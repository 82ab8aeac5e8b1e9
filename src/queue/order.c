#include "queue/order.h"

#include "base/deadline.h"
#include "base/settings.h"
#include "dev/health.h"
#include "queue/never_block.h"
#include "queue/sync.h"
#include "queue/team.h"
#include "stream/issue.h"

#include <hq/native.h>

hq_status hqi_queue_wait(hq_queue *queue, hqi_point point, hqi_wait_kind kind) {
    HQI_TRY(hqi_queue_admit(queue, point));
    if (hqi_queue_refuses_to_stay(queue))
        hqi_point_poll(point);
    hqi_wait_plan plan = hqi_wait_plan_make(queue->device, point);
    hq_status status = HQ_OK;
    hqi_lock_take(&queue->timeline.lock);
    if (!hqi_queue_can_drop_plan(queue, &plan) &&
        (status = hqi_queue_reserve_plan(queue, &plan)) == HQ_OK)
        hqi_queue_append_plan(queue, &plan, kind);
    hqi_queue_end_call(queue, status);
    hqi_wait_plan_clear(&plan);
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

/* HQ_NOT_READY, or HQ_OK with the owned tail, which is complete. */
static hq_status take_ended_tail(hq_queue *queue, hqi_point *tail) {
    uint64_t grace_ns = 0;
    HQI_TRY(hqi_shared_probe(queue, &grace_ns));
    HQI_TRY(take_tail(queue, HQI_NATIVE_PLAIN, tail));
    size_t index = 0;
    if (grace_ns)
        hqi_await_any(tail, 1, HQI_AWAIT_SLEEP, hqi_deadline(grace_ns), &index);
    if (hqi_point_poll(*tail))
        return HQ_OK;
    hqi_point_release(*tail);
    return HQ_NOT_READY;
}

hq_status hq_queue_query(hq_queue *queue) {
    HQI_REQUIRE(queue);
    HQI_TRY(hqi_device_check_process(queue->device));
    hqi_point tail = {0};
    HQI_TRY(take_ended_tail(queue, &tail));
    const hq_status status = hqi_point_status(tail);
    hqi_point_release(tail);
    return hqi_device_unless_ruined(queue->device, status);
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
    hq_device *device = queue->device; /* a task may release the queue meanwhile */
    return hqi_device_unless_ruined(device, hqi_sync_and_release(&sync, tail));
}

hq_status hqi_queue_append_recover(hq_queue *queue, bool beyond_limit) {
    const bool drains = hqi_queue_needs_drain(queue);
    if (drains)
        HQI_TRY(hqi_queue_reserve_marks(queue, 1));
    HQI_TRY(hqi_timeline_reserve(&queue->timeline, beyond_limit ? 0 : 1U + 2U * drains,
                                 (size_t)HQI_MARK_SIZE + HQI_WAIT_SIZE + HQI_RECOVER_SIZE));
    hqi_source *span = hqi_timeline_new_span(&queue->timeline);
    if (!span)
        return HQI_OUT_OF_MEMORY("a recover");
    hqi_queue_append_drain(queue);
    hqi_timeline_append_recover(&queue->timeline, span);
    return HQ_OK;
}

/* A recover waits for the stream, and on an idle one that is over at once. */
static hq_status check_stream_is_idle(hq_queue *queue) {
    hqi_point tail = {0};
    const hq_status status = take_ended_tail(queue, &tail);
    if (status == HQ_OK)
        hqi_point_release(tail);
    return status == HQ_NOT_READY ? hqi_would_block(queue, "a recover waits for its work") : status;
}

hq_status hq_queue_recover(hq_queue *queue) {
    HQI_REQUIRE(queue);
    HQI_TRY(hqi_device_check_process(queue->device));
    HQI_TRY(hqi_device_examine(queue->device));
    HQI_TRY(hqi_queue_admit(queue, (hqi_point){0}));
    if (hqi_queue_refuses_to_stay(queue))
        HQI_TRY(check_stream_is_idle(queue));
    hqi_lock_take(&queue->timeline.lock);
    const hq_status status = hqi_queue_append_recover(queue, false);
    hqi_queue_end_call(queue, status);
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
    hq_status status = HQ_OK;
    if (hqi_queue_refuses_to_stay(queue))
        status = hqi_never_block_check(queue, false);
    else if (queue->never_blocks &&
             hqi_progress_done(&queue->timeline.progress) < queue->timeline.given)
        status = hqi_would_block(queue, "it has work that is held back");
    if (status == HQ_OK && !atomic_exchange(&queue->shared, true))
        hqi_shared_count(queue);
    hqi_queue_end_call(queue, status);
    if (status == HQ_OK)
        *out = queue->stream->site.stream;
    return status;
}
