#include "queue/wait.h"

#include "order/join.h"
#include "queue/never_block.h"

enum { FAR_BEHIND = 16, MAX_PARTS = 4096 };

/* Cold, like the other rare parts here, so that a plain wait needs no stack frame. */
__attribute__((cold, noinline)) static void trace_wait(hqi_timeline *timeline, hqi_point point) {
    const uint64_t now = uv_hrtime();
    hqi_trace_add((hqi_trace_entry){HQI_TRACE_WAIT, timeline->track, point.source->trace_id,
                                    timeline->parked_ns ? timeline->parked_ns : now, now},
                  hqi_point_failure(point) ? "wait (failed)" : "wait");
    timeline->parked_ns = 0;
}

HQI_ALWAYS_INLINE hqi_step end_wait(hqi_timeline *timeline, hqi_point point) {
    if (hqi_tracing())
        trace_wait(timeline, point);
    hqi_timeline_release_later(timeline, point.source);
    return HQI_STEP_DONE;
}

/* By kind, so that the operation needs no room for that: first on the host, then native. */
static const hqi_op_type wait_types[2 * HQI_WAIT_KINDS];

static hqi_wait_kind kind_of(const hqi_op *op) {
    return (hqi_wait_kind)((size_t)(atomic_load(&op->type) - wait_types) % HQI_WAIT_KINDS);
}

static hqi_haste haste_of(hqi_wait_kind kind) {
    return kind & HQI_WAIT_POLL_HARD ? HQI_HASTE_POLL_HARD : HQI_HASTE_NONE;
}

static bool inherits(const hqi_op *op) {
    return !(kind_of(op) & HQI_WAIT_ONLY_FOR_END);
}

__attribute__((cold, noinline)) static hqi_step give_up(hqi_timeline *timeline, const hqi_op *op) {
    hqi_queue_fail_as_cancelled(hqi_queue_of(timeline));
    return end_wait(timeline, ((const hqi_point_op *)op)->point);
}

/* Sleeps on `awaited`, or gives the operation's wait up. */
HQI_ALWAYS_INLINE hqi_step park(hqi_timeline *timeline, const hqi_op *op, hqi_point awaited,
                                bool hurries, hqi_wakeups *wakeups) {
    const hqi_wait_kind kind = kind_of(op);
    const hqi_haste haste = hurries ? haste_of(kind) : HQI_HASTE_NONE;
    if (!(kind & HQI_WAIT_UNTIL_CANCEL))
        return hqi_timeline_park(timeline, awaited, haste, wakeups);
    if (hqi_timeline_is_cancelled(timeline))
        return give_up(timeline, op);
    return hqi_timeline_park_until_cancel(timeline, awaited, haste, wakeups);
}

__attribute__((noinline)) static hqi_step end_unusual_wait(hqi_timeline *timeline,
                                                           const hqi_op *op) {
    const hqi_point point = ((const hqi_point_op *)op)->point;
    hqi_point_follow(point);
    hqi_failure *failure = hqi_point_failure(point);
    if (failure && inherits(op))
        hqi_timeline_fail(timeline, failure);
    return end_wait(timeline, point);
}

static hqi_step step_host_wait(hqi_timeline *timeline, hqi_op *op, hqi_wakeups *wakeups) {
    const hqi_point point = ((hqi_point_op *)op)->point;
    if (hqi_progress_done(point.source->progress) < point.count)
        return park(timeline, op, point, true, wakeups);
    if (hqi_point_may_have_failed(point) || hqi_tracing() || hqi_sanitizer_needs_help())
        return end_unusual_wait(timeline, op);
    hqi_timeline_release_later(timeline, point.source);
    return HQI_STEP_DONE;
}

static hqi_step step_native_wait(hqi_timeline *timeline, hqi_op *op, hqi_wakeups *wakeups) {
    hqi_stream *stream = hqi_queue_of(timeline)->stream;
    const hqi_point point = ((hqi_point_op *)op)->point;
    hqi_mark *mark = hqi_source_mark(point.source);
    if ((kind_of(op) & HQI_WAIT_UNTIL_CANCEL) && hqi_timeline_is_cancelled(timeline))
        return step_host_wait(timeline, op, wakeups);
    if (!atomic_load(&mark->issued))
        return park(timeline, op, mark->position, false, wakeups);
    hqi_happens_after(&mark->issued);
    /* A known failure goes through the host, so that the later work is skipped. */
    if (!hqi_point_is_complete(point) && !(inherits(op) && hqi_point_failure(point)) &&
        (mark->stream == stream || hqi_stream_wait(stream, mark, inherits(op))))
        return end_wait(timeline, point);
    return step_host_wait(timeline, op, wakeups);
}

#define HOST_WAIT                                                                                  \
    { sizeof(hqi_point_op), HQI_OP_LIGHT, NULL, step_host_wait, 0 }
#define NATIVE_WAIT                                                                                \
    { sizeof(hqi_point_op), HQI_OP_ISSUE, "has issued a wait", step_native_wait, 0 }

#define TWICE(...) __VA_ARGS__, __VA_ARGS__
#define FOR_EACH_KIND(...) TWICE(TWICE(TWICE(__VA_ARGS__)))

static const hqi_op_type wait_types[2 * HQI_WAIT_KINDS] = {FOR_EACH_KIND(HOST_WAIT),
                                                           FOR_EACH_KIND(NATIVE_WAIT)};

/* A look at a busy queue's progress takes a cache line from its worker. So once a source has been
 * found far behind, the next few waits are appended unseen; the step will look anyway. */
static bool is_satisfied(hq_queue *queue, hqi_point point) {
    hqi_timeline *waiter = &queue->timeline;
    if (waiter->waits_unchecked > 0 && waiter->active) {
        waiter->waits_unchecked--;
        return false;
    }
    const uint64_t done = hqi_progress_done(point.source->progress);
    waiter->waits_unchecked = queue->plain && done + FAR_BEHIND < point.count ? FAR_BEHIND : 0;
    if (done < point.count || hqi_point_failure(point))
        return false;
    hqi_timeline_omit_wait(waiter, point);
    return true;
}

bool hqi_queue_can_drop_wait(hq_queue *queue, hqi_point point) {
    if (!point.source || point.source == queue->timeline.given_span)
        return true;
    if (point.source->trace_id || point.source->moment)
        return false;
    const hqi_mark *mark = queue->stream ? hqi_mark_of(point) : NULL;
    return (mark && mark->position.source == queue->timeline.given_span) ||
           is_satisfied(queue, point);
}

/* For a queue that has temporaries. */
static void note_awaited(hqi_awaited *awaited, hqi_point point) {
    const hqi_point position = hqi_point_position(point);
    if (position.source)
        hqi_awaited_note(awaited, hqi_span_timeline(position.source), position.count);
}

__attribute__((noinline)) static void append_any_wait(hq_queue *queue, hqi_point point,
                                                      hqi_wait_kind kind) {
    hqi_timeline *timeline = &queue->timeline;
    const hqi_mark *mark = queue->stream ? hqi_mark_of(point) : NULL;
    const bool is_native =
        mark && !(kind & HQI_WAIT_ON_HOST) && hqi_stream_can_wait(queue->stream, mark);
    hqi_queue_append_point(queue, &wait_types[is_native * HQI_WAIT_KINDS + kind % HQI_WAIT_KINDS],
                           point);
    if (is_native || queue->last_mark)
        queue->dirty = true;
    if (HQI_UNLIKELY(queue->awaited))
        note_awaited(queue->awaited, point);
    if (hqi_checking() && timeline->strand)
        hqi_strand_wait(timeline->strand, timeline->given, point.source->moment);
}

void hqi_queue_append_wait(hq_queue *queue, hqi_point point, hqi_wait_kind kind) {
    if (queue->plain && !queue->awaited)
        hqi_queue_append_point(queue, &wait_types[kind % HQI_WAIT_KINDS], point);
    else
        append_any_wait(queue, point, kind);
}

static bool is_join(hqi_point point) {
    return point.source && point.source->type->kind == HQI_SOURCE_JOIN;
}

/* A join that has failed already is awaited whole, so that the later work is skipped. Its failure
 * is read last, since an input gives it that before it leaves. */
static bool take_apart(const hq_device *device, hqi_points *parts) {
    for (size_t i = 0; i < parts->count; i++) {
        const hqi_point part = parts->items[i];
        const hqi_mark *mark = hqi_mark_of(part);
        if (is_join(part)
                ? parts->count > MAX_PARTS || !hqi_join_list_inputs(part, parts) ||
                      hqi_point_failure(part)
                : !(mark && hqi_device_can_wait(device, mark)) && !hqi_point_is_complete(part))
            return false;
    }
    return true;
}

void hqi_wait_plan_take_apart(hqi_wait_plan *plan, const hq_device *device) {
    if (!is_join(plan->whole) || hqi_point_is_complete(plan->whole) ||
        !hqi_points_reserve(&plan->parts, 1))
        return;
    plan->parts.items[plan->parts.count++] = hqi_point_retain(plan->whole);
    if (!take_apart(device, &plan->parts))
        hqi_points_clear(&plan->parts);
}

static hq_status check_never_block(hq_queue *queue, const hqi_wait_plan *plan) {
    HQI_TRY(hqi_never_block_check(queue, false));
    for (size_t i = 0; i < plan->parts.count; i++) {
        if (!is_join(plan->parts.items[i]))
            HQI_TRY(hqi_never_block_check_wait(queue, plan->parts.items[i], true));
    }
    return plan->parts.count ? HQ_OK : hqi_never_block_check_wait(queue, plan->whole, true);
}

hq_status hqi_queue_reserve_plan(hq_queue *queue, const hqi_wait_plan *plan) {
    if (hqi_queue_refuses_to_stay(queue))
        HQI_TRY(check_never_block(queue, plan));
    const size_t count = plan->parts.count ? plan->parts.count : 1;
    return hqi_timeline_reserve(&queue->timeline, count, count * HQI_WAIT_SIZE);
}

void hqi_queue_append_plan(hq_queue *queue, const hqi_wait_plan *plan, hqi_wait_kind kind) {
    const hqi_timeline *timeline = &queue->timeline;
    for (size_t i = 0; i < plan->parts.count; i++) {
        const hqi_point part = plan->parts.items[i];
        if (is_join(part) && timeline->strand)
            hqi_strand_wait(timeline->strand, timeline->given, part.source->moment);
        else if (!is_join(part) && !hqi_queue_can_drop_wait(queue, part))
            hqi_queue_append_wait(queue, part, kind);
    }
    if (plan->parts.count == 0)
        hqi_queue_append_wait(queue, plan->whole, kind);
}
