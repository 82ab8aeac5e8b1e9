/* Cancelling is a count up to which the owner skips work, and a recover behind that. */
#include "queue/order.h"

/* Under the writers' lock. */
static hq_status cancel(hq_queue *queue) {
    hqi_timeline *timeline = &queue->timeline;
    if (hqi_progress_done(&timeline->progress) == timeline->given ||
        atomic_load(&timeline->cancelled_until) == timeline->given)
        return HQ_OK;
    HQI_TRY(hqi_queue_append_recover(queue, true));
    hqi_happens_before(&timeline->cancelled_until);
    atomic_store(&timeline->cancelled_until, timeline->given);
    if (queue->awaited) /* as the waits may be given up */
        *queue->awaited = (hqi_awaited){0};
    return HQ_OK;
}

hq_status hq_queue_cancel(hq_queue *queue) {
    HQI_REQUIRE(queue);
    HQI_TRY(hqi_device_check_process(queue->device));
    HQI_TRY(hqi_threads_ready());
    HQI_TRY(hqi_shared_check(queue));
    /* A cleanup that this sets off may release the caller's handle. */
    hqi_source *alive = hqi_source_retain(&queue->timeline.first_span);
    hqi_lock_take(&queue->timeline.lock);
    const hq_status status = cancel(queue);
    hqi_queue_unlock_and_drive(queue);
    hqi_timeline_interrupt(&queue->timeline);
    hqi_source_release(alive);
    return status;
}

bool hq_task_cancelled(void) {
    const hqi_frame *frame = hqi_top_frame;
    if (!frame || !frame->timeline || !hqi_timeline_is_cancelled(frame->timeline))
        return false;
    hqi_happens_after(&frame->timeline->cancelled_until);
    return true;
}
