/* Giving a queue one piece of work: begin, write the operation at the timeline's slot, commit. */
#pragma once

#include "memory/booking.h"
#include "order/signal.h"
#include "queue/queue.h"
#include "thread/venues.h"

/* Work of weight HQI_OP_ISSUE goes to the stream. Other work waits until the stream's has ended. */
typedef struct hqi_work {
    const hqi_op_type *type;
    size_t size;
    const char *name;      /* for errors and traces; a constant, such as "copy" */
    const char *user_name; /* may be NULL */
    const hqi_use *uses;
    size_t use_count;
    hqi_turn *turn; /* hands it to another thread, even on a blocking queue */
} hqi_work;

/* Lives from begin to commit, and needs no initialising. */
typedef struct hqi_submission {
    hqi_work work;
    hqi_booking booking;
    bool captured; /* see capture.h */
    bool waits_for_turn;
    hqi_turn turn;
    hqi_signal signal;
} hqi_submission;

/* These two serve any queue. On success, begin leaves it and the booked buffers locked. */
hq_status hqi_submit_begin(hq_queue *queue, hqi_submission *submission, hqi_work work);
hq_status hqi_submit_commit(hq_queue *queue, hqi_submission *submission);

/* The same for a plain queue, without the detours. */
static inline hq_status hqi_submit_begin_plain(hq_queue *queue, size_t size) {
    HQI_TRY(hqi_threads_ready());
    hqi_lock_take(&queue->timeline.lock);
    const hq_status status = hqi_timeline_reserve(&queue->timeline, 1, size);
    if (HQI_UNLIKELY(status != HQ_OK))
        hqi_lock_give(&queue->timeline.lock);
    return status;
}

static inline void hqi_submit_commit_plain(hq_queue *queue, const hqi_op_type *type, size_t size) {
    hqi_timeline *timeline = &queue->timeline;
    hqi_timeline_append(timeline, type, size);
    const bool owner = hqi_timeline_activate(timeline);
    hqi_lock_give(&timeline->lock);
    if (owner)
        hqi_dispatch_job(&timeline->job);
}
