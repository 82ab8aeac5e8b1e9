/* The writers' side of a queue, all under its lock: reserve, append, unlock. Whatever can fail
 * happens in the first step, so nothing is ever half queued. */
#pragma once

#include "queue/queue.h"
#include "queue/shared.h"
#include "thread/venues.h"

/* Sees to it that there are threads for what is about to be appended, and that the queue may take
 * it. `awaited` is what that will wait for, if anything. */
static inline hq_status hqi_queue_admit(hq_queue *queue, hqi_point awaited) {
    HQI_TRY(hqi_threads_ready());
    if (!queue->stream)
        return HQ_OK;
    HQI_TRY(hqi_backend_check_fork(queue->device->backend));
    return hqi_shared_admit(queue, awaited);
}

static inline hq_status hqi_queue_lock(hq_queue *queue) {
    HQI_TRY(hqi_queue_admit(queue, (hqi_point){0}));
    hqi_lock_take(&queue->timeline.lock);
    return HQ_OK;
}

/* --- Reserving --- */

/* Makes room for `count` operations of `size` bytes in all, and for `marks` marks besides. */
hq_status hqi_queue_reserve(hq_queue *queue, uint64_t count, size_t size, unsigned marks);

/* Makes room for hqi_queue_tail, even beyond the limit: a full queue can still be waited for.
 * `kind` is that of the mark that the caller would like to wait on. */
hq_status hqi_queue_reserve_tail(hq_queue *queue, hqi_native_kind kind);

/* The part that makes marks. Always keeps one more, for hqi_queue_close. */
hq_status hqi_queue_reserve_marks(hq_queue *queue, unsigned marks);

/* Whether only new work could get it another mark. A running task may still take a handle. */
static inline bool hqi_queue_has_final_mark(const hq_queue *queue) {
    return queue->closed || (queue->last_mark_is_final && hqi_queue_gives_stream_back(queue));
}

/* Whether the stream may have work that no mark follows. */
static inline bool hqi_queue_needs_mark(const hq_queue *queue) {
    return queue->dirty ? !queue->closed
                        : atomic_load(&queue->shared) && !hqi_queue_has_final_mark(queue);
}

/* Whether a thread could sleep in the runtime on a new mark of that kind, but not on the last. */
bool hqi_queue_lacks_sleeping_mark(const hq_queue *queue, hqi_native_kind kind);

/* --- Appending --- */

typedef struct hqi_point_op {
    hqi_op op;
    hqi_point point; /* owned */
} hqi_point_op;

/* Borrowed. With `trace_id` or `traced` the mark shows in the trace, and must be a timing one. */
hqi_mark *hqi_queue_append_mark(hq_queue *queue, hqi_native_kind kind, uint64_t trace_id,
                                const char *traced);

/* The borrowed tail. Appends a mark of that kind if one is needed. */
static inline hqi_point hqi_queue_tail(hq_queue *queue, hqi_native_kind kind) {
    if (hqi_queue_needs_mark(queue))
        hqi_queue_append_mark(queue, kind, 0, NULL);
    return queue->last_mark ? hqi_mark_point(queue->last_mark)
                            : hqi_timeline_record(&queue->timeline);
}

/* Whether a drain would append anything: an operation, and a mark if one is needed. */
static inline bool hqi_queue_needs_drain(const hq_queue *queue) {
    return queue->last_mark || hqi_queue_needs_mark(queue);
}

/* Holds the next operation back until the stream's work has ended. */
void hqi_queue_append_drain(hq_queue *queue);

enum { HQI_WAIT_SIZE = sizeof(hqi_point_op) }; /* of a drain too */

/* Retains the point. */
static inline void hqi_queue_append_point(hq_queue *queue, const hqi_op_type *type,
                                          hqi_point point) {
    ((hqi_point_op *)hqi_timeline_slot(&queue->timeline))->point = hqi_point_retain(point);
    hqi_timeline_append(&queue->timeline, type, sizeof(hqi_point_op));
    queue->timeline.last_wait = (uint32_t)queue->timeline.given;
}

/* After the last handle. True if it has appended a last mark. */
bool hqi_queue_close(hq_queue *queue);

/* With no lock held, once the queue has left its device. */
void hqi_queue_drop_marks(hq_queue *queue);

/* --- Unlocking --- */

/* What is left to do for a writer who has given the lock back. */
typedef struct hqi_duty {
    hqi_timeline *owned; /* was idle; NULL if somebody else is driving it */
    uint64_t count;
    hqi_point issued; /* owned; on a shared queue, what the caller has to stay for */
    hqi_mark *dropped_marks;
} hqi_duty;

hqi_duty hqi_queue_unlock(hq_queue *queue);

/* Issues on this thread what can be, and dispatches the rest. */
void hqi_duty_drive(const hqi_duty *duty);

/* Blocks until nothing is held back on a shared queue, unless it would wait for itself. */
void hqi_duty_stay(const hqi_duty *duty);

/* The first two, for a call that must not wait. */
static inline void hqi_queue_unlock_and_drive(hq_queue *queue) {
    const hqi_duty duty = hqi_queue_unlock(queue);
    hqi_duty_drive(&duty);
    hqi_point_release(duty.issued);
}

/* All three, for a call that ends with `status`. One that is refused has nothing to stay for. */
static inline void hqi_queue_end_call(hq_queue *queue, hq_status status) {
    const hqi_duty duty = hqi_queue_unlock(queue);
    hqi_duty_drive(&duty);
    if (duty.issued.source && status == HQ_OK)
        hqi_duty_stay(&duty);
    else
        hqi_point_release(duty.issued);
}
