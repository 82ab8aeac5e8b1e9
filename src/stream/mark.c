#include "stream/mark.h"

enum { FEW_WAITS = 64 };

bool hqi_mark_has_device_time(const hqi_mark *mark) {
    return (mark->kind & HQI_NATIVE_TIMING) && mark->native &&
           !(mark->stream->site.traits & HQ_BACKEND_HOST_CLOCK);
}

bool hqi_marks_share_clock(const hqi_mark *a, const hqi_mark *b) {
    return a && b && hqi_mark_has_device_time(a) && hqi_mark_has_device_time(b) &&
           a->stream->device == b->stream->device;
}

bool hqi_mark_is_hidden(const hqi_mark *mark) {
    hqi_stream_take_custody(mark->stream);
    const bool hidden = !hqi_mark_is_seen(mark) && hqi_stream_is_blind(mark->stream);
    hqi_stream_give_custody(mark->stream);
    return hidden;
}

/* A blocking call cannot be called off, so it must not skip a mark that anyone could still ask for:
 * one with a reference besides the list's. */
hqi_mark *hqi_stream_next_wanted(hqi_stream *stream, bool will_block) {
    hqi_lock_take(&stream->lock);
    hqi_mark *mark = NULL;
    if (hqi_progress_done(&stream->completed) < stream->wanted) {
        /* A mark without an event takes such a call too, and is always the newest. */
        will_block |= !stream->newest->native;
        mark = stream->oldest;
        while (!mark->wanted && !(will_block && atomic_load(&mark->source.refs) > 1))
            mark = mark->next;
        hqi_source_retain(&mark->source);
    }
    stream->watched = mark != NULL;
    hqi_lock_give(&stream->lock);
    return mark;
}

bool hqi_device_can_wait(const hq_device *device, const hqi_mark *mark) {
    return device->backend->table.stream_wait &&
           hqi_site_reaches(device, &device->site, mark->stream->device);
}

bool hqi_stream_can_wait(const hqi_stream *stream, const hqi_mark *mark) {
    return hqi_stream_table(stream)->stream_wait &&
           hqi_stream_reaches(stream, mark->stream->device);
}

/* A queue that only ever waits and launches has no mark to hand its waits to. */
static void prune_waits(hqi_stream *stream) {
    hqi_points *waits = &stream->waits;
    size_t kept = 0;
    bool failed = false;
    for (size_t i = 0; i < waits->count; i++) {
        const hqi_point wait = waits->items[i];
        const bool complete = hqi_wait_is_over(wait);
        if (complete && (failed || !hqi_wait_failure(wait))) {
            hqi_point_release(wait);
        } else {
            failed |= complete;
            waits->items[kept++] = wait;
        }
    }
    waits->count = kept;
    stream->waits_to_prune = 2 * kept;
}

/* Spares the vendor a wait that an earlier one implies. */
static bool make_vendor_wait(hqi_stream *stream, const hqi_mark *mark) {
    const hqi_point position = mark->position;
    const hqi_timeline *timeline = position.source ? hqi_span_timeline(position.source) : NULL;
    if (timeline && hqi_awaited_covers(&stream->awaited, timeline, position.count))
        return true;
    hq_status status = HQ_OK;
    hqi_stream_take_custody(mark->stream);
    if (!hqi_stream_needs_custody(mark->stream) || !hqi_mark_is_seen(mark))
        HQI_CALL(status, stream->device, stream_wait, &stream->site, mark->native);
    hqi_stream_give_custody(mark->stream);
    if (timeline && status == HQ_OK)
        hqi_awaited_note(&stream->awaited, timeline, position.count);
    return status == HQ_OK;
}

bool hqi_stream_wait(hqi_stream *stream, hqi_mark *mark, bool inherits) {
    if (stream->waits.count >= FEW_WAITS + stream->waits_to_prune)
        prune_waits(stream);
    if (!mark->native || !hqi_points_reserve(&stream->waits, 1) || !make_vendor_wait(stream, mark))
        return false;
    stream->waits.items[stream->waits.count++] =
        (hqi_point){hqi_source_retain(&mark->source), inherits ? mark->position.count : 0};
    return true;
}
