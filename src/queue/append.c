#include "queue/append.h"

#include "dev/event_pool.h"
#include "queue/sync.h"
#include "stream/issue.h"

#include <string.h>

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
    if (!hqi_queue_has_final_mark(queue) && hqi_queue_lacks_sleeping_mark(queue, kind))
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
    mark->traced = traced ? strdup(traced) : NULL; /* or the trace has to do without */
    hqi_mark_append(&queue->timeline, mark);
    replace_last_mark(queue, mark);
    queue->dirty = false;
    queue->last_mark_unused = false;
    queue->last_mark_is_final = hqi_queue_gives_stream_back(queue);
    return mark;
}

bool hqi_queue_close(hq_queue *queue) {
    /* What the user alone has put on their own stream is none of hq's business, unless it may use a
     * temporary, whose last release is still to come. */
    const bool marks = hqi_queue_needs_mark(queue) &&
                       (queue->dirty || queue->stream->owned || queue->allocates) &&
                       !atomic_load(&queue->unmarkable);
    if (marks)
        hqi_queue_append_mark(queue, HQI_NATIVE_PLAIN, 0, NULL);
    queue->closed = true;
    return marks;
}

void hqi_queue_drop_marks(hq_queue *queue) {
    hqi_lock_take(&queue->timeline.lock); /* a temporary's release may still look at it */
    /* From now on the last count stands for the device's work too. */
    hqi_happens_before(hqi_progress_key(&queue->timeline.progress, queue->timeline.given));
    replace_last_mark(queue, NULL);
    hqi_lock_give(&queue->timeline.lock);
    release_dropped(queue->dropped_marks);
    while (queue->spare_marks)
        hqi_source_release(&take_spare_mark(queue)->source);
}

static hqi_step step_drain(hqi_timeline *timeline, hqi_op *op, hqi_wakeups *wakeups) {
    const hqi_point point = ((hqi_point_op *)op)->point;
    if (!hqi_point_is_complete(point))
        return hqi_timeline_park(timeline, point, HQI_HASTE_NONE, wakeups);
    hqi_timeline_fail(timeline, hqi_point_failure(point));
    hqi_stream_clear_fault(hqi_queue_of(timeline)->stream);
    timeline->parked_ns = 0;
    hqi_point_release(point);
    return HQI_STEP_DONE;
}

void hqi_queue_append_drain(hq_queue *queue) {
    static const hqi_op_type type = {sizeof(hqi_point_op), HQI_OP_LIGHT, NULL, step_drain, 0};
    if (!hqi_queue_needs_drain(queue))
        return;
    hqi_queue_append_point(queue, &type, hqi_queue_tail(queue, HQI_NATIVE_PLAIN));
    replace_last_mark(queue, NULL);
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
