#include "queue/append.h"

#include "dev/event_pool.h"
#include "queue/sync.h"
#include "stream/issue.h"
#include "trace/trace.h"

enum { FAR_BEHIND = 16 };

typedef struct {
    hqi_op op;
    hqi_point point; /* owned */
} wait_op;

_Static_assert(sizeof(wait_op) == HQI_WAIT_SIZE, "the header states this size");

hq_status hqi_queue_reserve_marks(hq_queue *queue, unsigned marks) {
    while (queue->spare_count <= marks) {
        hqi_mark *mark = hqi_mark_create(queue->stream);
        if (!mark)
            return HQI_OUT_OF_MEMORY("a recording");
        mark->next = queue->spare_marks;
        queue->spare_marks = mark;
        queue->spare_count++;
    }
    return HQ_OK;
}

hq_status hqi_queue_reserve(hq_queue *queue, uint64_t count, size_t size, unsigned marks) {
    if (marks > 0)
        HQI_TRY(hqi_queue_reserve_marks(queue, marks));
    return hqi_timeline_reserve(&queue->timeline, count + marks,
                                size + (size_t)marks * HQI_MARK_SIZE);
}

bool hqi_queue_lacks_sleeping_mark(const hq_queue *queue, hqi_native_kind kind) {
    hqi_mark *last = queue->last_mark;
    return last && !(last->kind & HQI_NATIVE_SLEEPING) && hqi_native_sleeps(queue->device, kind) &&
           !hqi_point_is_complete(hqi_mark_point(last));
}

hq_status hqi_queue_reserve_tail(hq_queue *queue, hqi_native_kind kind) {
    if (!queue->closed && hqi_queue_lacks_sleeping_mark(queue, kind))
        queue->dirty = true;
    if (!hqi_queue_needs_mark(queue))
        return HQ_OK;
    HQI_TRY(hqi_queue_reserve(queue, 0, HQI_MARK_SIZE, 0));
    return hqi_queue_reserve_marks(queue, 1);
}

static hqi_mark *take_spare_mark(hq_queue *queue) {
    hqi_mark *mark = queue->spare_marks;
    queue->spare_marks = mark->next;
    queue->spare_count--;
    mark->next = NULL;
    return mark;
}

static void replace_last_mark(hq_queue *queue, hqi_mark *mark) {
    if (queue->last_mark) {
        queue->last_mark->next_dropped = queue->dropped_marks;
        queue->dropped_marks = queue->last_mark;
    }
    queue->last_mark = mark;
}

static void release_dropped(hqi_mark *next) {
    while (next) {
        hqi_mark *mark = next;
        next = mark->next_dropped;
        hqi_source_release(&mark->source);
    }
}

hqi_mark *hqi_queue_append_mark(hq_queue *queue, hqi_native_kind kind, uint64_t trace_id,
                                const char *traced) {
    hqi_mark *mark = take_spare_mark(queue);
    mark->kind = kind;
    mark->source.trace_id = trace_id;
    mark->traced = traced;
    hqi_mark_append(&queue->timeline, mark);
    replace_last_mark(queue, mark);
    queue->dirty = false;
    queue->last_mark_unused = false;
    return mark;
}

bool hqi_queue_close(hq_queue *queue) {
    /* What the user alone has put on their own stream is none of hq's business. */
    const bool marks = hqi_queue_needs_mark(queue) && (queue->dirty || queue->stream->owned) &&
                       !atomic_load(&queue->unmarkable);
    if (marks)
        hqi_queue_append_mark(queue, HQI_NATIVE_PLAIN, 0, NULL);
    queue->closed = true;
    return marks;
}

void hqi_queue_drop_marks(hq_queue *queue) {
    replace_last_mark(queue, NULL);
    release_dropped(queue->dropped_marks);
    while (queue->spare_marks)
        hqi_source_release(&take_spare_mark(queue)->source);
}

static void append_point(hq_queue *queue, const hqi_op_type *type, hqi_point point) {
    ((wait_op *)hqi_timeline_slot(&queue->timeline))->point = hqi_point_retain(point);
    hqi_timeline_append(&queue->timeline, type, sizeof(wait_op));
    queue->timeline.last_wait = (uint32_t)queue->timeline.given;
}

static hqi_step step_drain(hqi_timeline *timeline, hqi_op *op, hqi_wakeups *wakeups) {
    const hqi_point point = ((wait_op *)op)->point;
    if (!hqi_point_is_complete(point))
        return hqi_timeline_park(timeline, point, HQI_HASTE_NONE, wakeups);
    hqi_timeline_fail(timeline, hqi_point_failure(point));
    hqi_stream_clear_fault(hqi_queue_of(timeline)->stream);
    timeline->parked_ns = 0;
    hqi_point_release(point);
    return HQI_STEP_DONE;
}

void hqi_queue_append_drain(hq_queue *queue) {
    static const hqi_op_type type = {sizeof(wait_op), HQI_OP_LIGHT, NULL, step_drain, 0};
    if (!hqi_queue_needs_drain(queue))
        return;
    append_point(queue, &type, hqi_queue_tail(queue, HQI_NATIVE_PLAIN));
    replace_last_mark(queue, NULL);
}

static hqi_step end_wait(hqi_timeline *timeline, hqi_point point) {
    if (hqi_tracing()) {
        const uint64_t now = uv_hrtime();
        hqi_trace_add((hqi_trace_entry){HQI_TRACE_WAIT, timeline->track, point.source->trace_id,
                                        timeline->parked_ns ? timeline->parked_ns : now, now},
                      hqi_point_failure(point) ? "wait (failed)" : "wait");
        timeline->parked_ns = 0;
    }
    hqi_timeline_release_later(timeline, point.source);
    return HQI_STEP_DONE;
}

/* By whether the wait is native, and whether it is for a busy-wait event. */
static const hqi_op_type wait_types[2][2];

static hqi_haste haste_of(const hqi_op *op) {
    const hqi_op_type *type = atomic_load(&op->type);
    return type == &wait_types[0][1] || type == &wait_types[1][1] ? HQI_HASTE_POLL_HARD
                                                                  : HQI_HASTE_NONE;
}

static hqi_step step_host_wait(hqi_timeline *timeline, hqi_op *op, hqi_wakeups *wakeups) {
    const hqi_point point = ((wait_op *)op)->point;
    if (!hqi_point_is_complete(point))
        return hqi_timeline_park(timeline, point, haste_of(op), wakeups);
    hqi_timeline_fail(timeline, hqi_point_failure(point));
    return end_wait(timeline, point);
}

static hqi_step step_native_wait(hqi_timeline *timeline, hqi_op *op, hqi_wakeups *wakeups) {
    hqi_stream *stream = hqi_queue_of(timeline)->stream;
    const hqi_point point = ((wait_op *)op)->point;
    hqi_mark *mark = HQI_OWNER(point.source, hqi_mark, source);
    if (!atomic_load(&mark->issued))
        return hqi_timeline_park(timeline, mark->position, HQI_HASTE_NONE, wakeups);
    /* A known failure goes through the host, so that the later work is skipped. */
    if (!hqi_point_is_complete(point) && !hqi_point_failure(point) &&
        (mark->stream == stream || hqi_stream_wait(stream, mark)))
        return end_wait(timeline, point);
    return step_host_wait(timeline, op, wakeups);
}

#define HOST_WAIT                                                                                  \
    { sizeof(wait_op), HQI_OP_LIGHT, NULL, step_host_wait, 0 }
#define NATIVE_WAIT                                                                                \
    { sizeof(wait_op), HQI_OP_ISSUE, "has issued a wait", step_native_wait, 0 }

static const hqi_op_type wait_types[2][2] = {{HOST_WAIT, HOST_WAIT}, {NATIVE_WAIT, NATIVE_WAIT}};

/* A look at a busy queue's progress takes a cache line from its worker. So once a source has been
 * found far behind, the next few waits are appended unseen; the step will look anyway. */
static bool is_satisfied(hqi_timeline *waiter, hqi_point point) {
    if (waiter->waits_unchecked > 0 && waiter->active) {
        waiter->waits_unchecked--;
        return false;
    }
    const uint64_t done = hqi_progress_done(point.source->progress);
    waiter->waits_unchecked =
        waiter->traits.lingers && done + FAR_BEHIND < point.count ? FAR_BEHIND : 0;
    return done >= point.count && !hqi_point_failure(point);
}

bool hqi_queue_can_drop_wait(hq_queue *queue, hqi_point point) {
    if (!point.source || point.source == queue->timeline.given_span)
        return true;
    if (point.source->trace_id)
        return false;
    const hqi_mark *mark = queue->stream ? hqi_mark_of(point) : NULL;
    return (mark && mark->position.source == queue->timeline.given_span) ||
           is_satisfied(&queue->timeline, point);
}

void hqi_queue_append_wait(hq_queue *queue, hqi_point point, hqi_haste haste) {
    const hqi_mark *mark = queue->stream ? hqi_mark_of(point) : NULL;
    const bool is_native = mark && hqi_stream_can_wait(queue->stream, mark);
    append_point(queue, &wait_types[is_native][haste == HQI_HASTE_POLL_HARD], point);
    if (is_native || queue->last_mark)
        queue->dirty = true;
}

hqi_duty hqi_queue_unlock(hq_queue *queue) {
    hqi_timeline *timeline = &queue->timeline;
    hqi_duty duty = {hqi_timeline_activate(timeline) ? timeline : NULL,
                     timeline->given,
                     {0},
                     queue->dropped_marks};
    if (duty.dropped_marks)
        queue->dropped_marks = NULL;
    if (atomic_load(&queue->shared))
        duty.issued = hqi_point_retain(hqi_timeline_now(timeline));
    hqi_lock_give(&timeline->lock);
    return duty;
}

void hqi_duty_drive(const hqi_duty *duty) {
    /* First, so that a record can take the native event that this gives back. */
    release_dropped(duty->dropped_marks);
    if (duty->owned)
        hqi_timeline_drive(duty->owned, duty->count, HQI_OP_ISSUE);
}

void hqi_duty_stay(const hqi_duty *duty) {
    if (!hqi_point_is_complete(duty->issued) && !hqi_point_needs_this_thread(duty->issued)) {
        hqi_sync sync = {.call = "a call on a shared queue", .timeout_ns = HQ_FOREVER};
        hqi_sync_point(&sync, duty->issued);
    }
    hqi_point_release(duty->issued);
}
