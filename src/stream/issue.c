#include "stream/issue.h"

#include "dev/event_pool.h"
#include "order/drive.h"
#include "stream/observe.h"
#include "stream/watcher.h"
#include "trace/trace.h"

#include <stdlib.h>

/* With nobody looking, one query per this many marks brings their events back to the pool. */
enum { UNOBSERVED_MARKS = 256 };

typedef struct {
    hqi_op op;
    hqi_mark *mark; /* owned */
} mark_op;

_Static_assert(sizeof(mark_op) == HQI_MARK_SIZE, "the header states this size");

static void destroy(hqi_source *source) {
    hqi_mark *mark = hqi_source_mark(source);
    /* An event behind a fault may stay spoilt. */
    if (mark->position.source && source->failure)
        hqi_event_pool_discard(mark->stream->device, mark->kind, mark->native);
    else if (mark->position.source)
        hqi_event_pool_give(mark->stream->device, mark->kind, mark->native);
    hqi_point_release(mark->position);
    hqi_stream_release(mark->stream);
    free(mark->traced);
    free(mark);
}

static void explain(hqi_point point, hqi_cause *cause) {
    hqi_mark *mark = hqi_source_mark(point.source);
    const char *device = mark->stream->device->name;
    cause->subject =
        hqi_format("%s on %s", mark->position.source ? "device work" : "a wrapped event", device);
    if (!atomic_load(&mark->issued)) {
        cause->activity = hqi_format("is held back");
        cause->awaited = hqi_point_retain(mark->position);
        return;
    }
    cause->activity = hqi_format("has been with the driver");
    hqi_lock_take(&mark->stream->lock);
    const hqi_mark *oldest = mark->stream->oldest;
    cause->since_ns = oldest ? oldest->issued_ns : 0;
    for (size_t i = 0; oldest && i < oldest->waits.count && !cause->awaited.source; i++) {
        if (!hqi_wait_is_over(oldest->waits.items[i]))
            cause->awaited =
                hqi_point_retain(hqi_mark_point(hqi_source_mark(oldest->waits.items[i].source)));
    }
    hqi_lock_give(&mark->stream->lock);
}

static bool needs_this_thread(hqi_point point) {
    return hqi_point_needs_this_thread(hqi_source_mark(point.source)->position);
}

static void poll_source(hqi_source *source) {
    hqi_mark_poll(hqi_source_mark(source));
}

static void demand_source(hqi_source *source) {
    hqi_mark_demand(hqi_source_mark(source), HQI_HASTE_NONE);
}

static hqi_point hurry(hqi_point point, hqi_haste haste) {
    hqi_mark *mark = hqi_source_mark(point.source);
    if (haste & HQI_HASTE_POLL_HARD)
        hqi_mark_demand(mark, haste);
    return atomic_load(&mark->issued) ? (hqi_point){0} : hqi_point_retain(mark->position);
}

static void block_on_source(hqi_source *source) {
    hqi_mark_block(hqi_source_mark(source));
}

static const hqi_source_type mark_type = {.kind = HQI_SOURCE_MARK,
                                          .destroy = destroy,
                                          .explain = explain,
                                          .needs_this_thread = needs_this_thread,
                                          .hurry = hurry,
                                          .poll = poll_source,
                                          .demand = demand_source,
                                          .block = block_on_source};

hqi_mark *hqi_mark_create(hqi_stream *stream) {
    hqi_mark *mark = malloc(sizeof *mark);
    if (!mark)
        return NULL;
    *mark = (hqi_mark){.stream = stream};
    hqi_source_init(&mark->source, &mark_type, &stream->completed);
    hqi_refs_add(&stream->refs, 1);
    return mark;
}

/* Leaves `*event` NULL if there is none to be had, which is no error. */
static hq_status record_native(hqi_stream *stream, hqi_native_kind kind, void **event) {
    hqi_scope scope;
    HQI_TRY(hqi_scope_enter(&scope, stream->device, &stream->site));
    hq_status status = HQ_OK;
    if (hqi_event_pool_take(stream->device, &stream->site, kind, event))
        status = HQI_UNSEEN(scope.table->event_record(&stream->site, event));
    hqi_scope_leave(&scope);
    if (status != HQ_OK) {
        hqi_event_pool_give(stream->device, kind, *event);
        *event = NULL;
    }
    return status;
}

/* Ties the device's clock to the host's. Precedes the stream's first mark, and so any observer. */
static void drop_anchor(hqi_stream *stream, uint32_t track) {
    stream->track = track;
    stream->anchor_ns = uv_hrtime();
    if (!(stream->site.traits & HQ_BACKEND_HOST_CLOCK))
        record_native(stream, HQI_NATIVE_TIMING, &stream->anchor);
}

/* Under the lock. Returns an owned mark that is due a poll, or NULL. */
static hqi_mark *add_pending(hqi_stream *stream, hqi_mark *mark) {
    *(stream->oldest ? &stream->newest->next : &stream->oldest) = mark;
    stream->newest = mark;
    mark->issued_ns = hqi_coarse_ns();
    hqi_happens_before(&mark->issued);
    atomic_store(&mark->issued, true);
    if (++stream->pending < UNOBSERVED_MARKS + stream->pending_to_poll)
        return NULL;
    /* The wait doubles while polls bear no fruit, which keeps this walk's cost per mark constant.
     */
    stream->pending_to_poll = 2 * stream->pending - UNOBSERVED_MARKS;
    hqi_mark *due = stream->oldest;
    for (size_t i = 0; i < stream->pending / 2; i++)
        due = due->next;
    hqi_source_retain(&due->source);
    return due;
}

static void issue(hqi_timeline *timeline, hqi_mark *mark) {
    hqi_stream *stream = mark->stream;
    if (hqi_tracing() && !stream->track)
        drop_anchor(stream, timeline->track);
    const hq_status status = record_native(stream, mark->kind, &mark->native);
    if (status != HQ_OK)
        hqi_timeline_fail_with(timeline, status, hq_last_error_code(), "a record failed",
                               hq_last_error());
    hqi_source_fail(&mark->source, 0, timeline->span->failure);
    /* The host's clock is only right if somebody is looking when the mark completes. Where events
     * can run out, any timing mark may have to be compared with one that got none. */
    mark->host_timed = (mark->kind & HQI_NATIVE_TIMING) &&
                       (!hqi_mark_has_device_time(mark) || stream->site.max_events != SIZE_MAX);
    mark->waits = stream->waits;
    stream->waits = (hqi_points){0};
    stream->waits_to_prune = 0;
    hqi_source_retain(&mark->source);

    hqi_lock_take(&stream->lock);
    mark->held = true;
    hqi_mark *due = add_pending(stream, mark);
    const bool wanted = mark->wanted || mark->host_timed;
    hqi_lock_give(&stream->lock);

    if (wanted)
        hqi_mark_demand(mark, hqi_mark_has_device_time(mark) ? HQI_HASTE_NONE : mark->timing_haste);
    if (due) {
        hqi_mark_poll(due);
        hqi_source_release(&due->source);
    }
}

static hqi_step step(hqi_timeline *timeline, hqi_op *op, hqi_wakeups *wakeups) {
    hqi_mark *mark = ((mark_op *)op)->mark;
    if (!atomic_load(&mark->issued))
        issue(timeline, mark);
    /* Without an event, only an idle stream shows that the mark has been passed. */
    if (!mark->native && !hqi_point_is_complete(hqi_mark_point(mark)))
        return hqi_timeline_park(timeline, hqi_mark_point(mark), HQI_HASTE_NONE, wakeups);
    hqi_source_release(&mark->source);
    return HQI_STEP_DONE;
}

void hqi_mark_append(hqi_timeline *timeline, hqi_mark *mark) {
    static const hqi_op_type type = {sizeof(mark_op), HQI_OP_ISSUE, "has issued a record", step, 0};
    hqi_timeline_date(timeline, &mark->source);
    mark->position = (hqi_point){hqi_source_retain(timeline->given_span), timeline->given + 1};
    hqi_source_retain(&mark->source);
    ((mark_op *)hqi_timeline_slot(timeline))->mark = mark;
    hqi_timeline_append(timeline, &type, sizeof(mark_op));
}

hq_status hqi_mark_wrap(hq_device *device, void *native, bool timing, hqi_point *out) {
    hqi_stream *stream = NULL;
    HQI_TRY(hqi_stream_create(device, HQI_STREAM_NONE, NULL, &stream));
    hqi_mark *mark = hqi_mark_create(stream);
    if (mark) {
        /* Not `held`: the user may destroy the event once hq's last reference to it is gone. */
        mark->native = native;
        mark->kind = timing ? HQI_NATIVE_TIMING : HQI_NATIVE_PLAIN;
        mark->position.count = 1;
        add_pending(stream, mark);
        *out = hqi_mark_point(mark);
    }
    hqi_stream_release(stream);
    return mark ? HQ_OK : HQI_OUT_OF_MEMORY("an event");
}
