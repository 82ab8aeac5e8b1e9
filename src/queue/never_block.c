#include "queue/never_block.h"

#include "queue/append.h"

hq_status hqi_would_block(hq_queue *queue, const char *because) {
    return HQI_ERROR(
        HQ_ERR_WOULD_BLOCK,
        "the call would have to stay, since the shared %s can hold nothing back and %s",
        hqi_timeline_label(&queue->timeline).text, because);
}

/* Another thread that is merely issuing on it does not count, any more than a lock would. */
static bool is_parked(hq_queue *queue) {
    hqi_lock_take(&queue->timeline.activity_lock);
    const bool parked = !hqi_point_is_complete(queue->timeline.awaited);
    hqi_lock_give(&queue->timeline.activity_lock);
    return parked;
}

hq_status hqi_never_block_check(hq_queue *queue, bool records) {
    if (queue->timeline.active && is_parked(queue))
        return hqi_would_block(queue, "its earlier work is waiting on the host");
    if (records && queue->stream->site.max_events == 0)
        return hqi_would_block(queue, "its device has no events to record");
    return HQ_OK;
}

hq_status hqi_never_block_check_wait(hq_queue *queue, hqi_point point, bool inherits) {
    if (hqi_point_is_complete(point))
        return HQ_OK;
    const hqi_mark *mark = hqi_mark_of(point);
    if (mark && mark->stream == queue->stream)
        return HQ_OK;
    if (!mark || !hqi_stream_can_wait(queue->stream, mark))
        return hqi_would_block(queue, "the vendor cannot express the wait");
    if (!atomic_load(&mark->issued) || !mark->native)
        return hqi_would_block(queue, "the awaited recording has no native event yet");
    if (inherits && hqi_point_failure(point))
        return hqi_would_block(queue, "the awaited recording has failed and not yet ended");
    return HQ_OK;
}

/* With no owner, the owner's fields can be read. */
hq_status hqi_never_block_check_partner(hq_queue *queue, hq_queue *other) {
    const hqi_timeline *timeline = &other->timeline;
    if (timeline->active && (!hqi_queue_refuses_to_stay(other) || is_parked(other)))
        return hqi_would_block(queue, "another queue of the barrier has work on the host");
    if (!timeline->active && timeline->failed)
        return hqi_would_block(queue, "a queue of the barrier has failed");
    if (!hqi_stream_table(queue->stream)->stream_wait || queue->stream->site.max_events == 0)
        return hqi_would_block(queue, "the vendor cannot express the barrier");
    return HQ_OK;
}
