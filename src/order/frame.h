/* What this thread is in the middle of: a stack, since a task may drive a blocking queue. */
#pragma once

#include "base/failure.h"

typedef struct hqi_strand hqi_strand;
typedef struct hqi_timeline hqi_timeline;

/* What a task has said with hq_task_fail. */
typedef struct hqi_excuse {
    int code;
    hqi_attachment attachment;
    char text[];
} hqi_excuse;

typedef struct hqi_frame {
    hqi_timeline *timeline; /* NULL in a completion callback */
    hqi_strand *strand;     /* that timeline's */
    struct hqi_frame *outer;

    /* What user code has left here; it is cleared after each piece of that. */
    hqi_timeline *chosen; /* a handle, from hq_queue_set_current */
    hqi_excuse *excuse;   /* owned */
} hqi_frame;

extern _Thread_local hqi_frame *hqi_top_frame;

void hqi_frame_drop_excuse(hqi_frame *frame);

/* Timelines that some thread has a turn on. With none, only a frame can hold a point back. */
extern atomic_size_t hqi_claimed_timelines;

/* False if no point at all can need this thread, which spares the search. */
static inline bool hqi_thread_may_be_needed(void) {
    return hqi_top_frame || atomic_load(&hqi_claimed_timelines) > 0;
}

static inline void hqi_frame_push(hqi_frame *frame, hqi_timeline *timeline, hqi_strand *strand) {
    *frame = (hqi_frame){.timeline = timeline, .strand = strand, .outer = hqi_top_frame};
    hqi_top_frame = frame;
}

static inline void hqi_frame_pop(hqi_frame *frame) {
    hqi_top_frame = frame->outer;
}

/* For the checker: that of the task which this thread is running, if any. */
static inline hqi_strand *hqi_running_strand(void) {
    return hqi_top_frame ? hqi_top_frame->strand : NULL;
}
