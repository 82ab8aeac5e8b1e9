/* What this thread is in the middle of: a stack, since a task may drive a blocking queue. */
#pragma once

#include "order/timeline.h"

typedef struct hqi_frame {
    hqi_timeline *timeline; /* NULL in a completion callback */
    hqi_timeline *chosen;   /* a handle, from hq_queue_set_current */
    struct hqi_frame *outer;
} hqi_frame;

extern _Thread_local hqi_frame *hqi_top_frame;

static inline void hqi_frame_push(hqi_frame *frame, hqi_timeline *timeline) {
    *frame = (hqi_frame){.timeline = timeline, .outer = hqi_top_frame};
    hqi_top_frame = frame;
}

/* After each piece of user code. */
static inline void hqi_frame_forget_choice(hqi_frame *frame) {
    hqi_timeline *chosen = frame->chosen;
    if (HQI_UNLIKELY(chosen)) {
        frame->chosen = NULL;
        hqi_timeline_release(chosen);
    }
}

/* Tells the hang report that the tasks which this thread is running wait for `point`. */
static inline void hqi_frames_show_awaited(hqi_point point) {
    for (const hqi_frame *frame = hqi_top_frame; frame; frame = frame->outer) {
        if (frame->timeline)
            hqi_timeline_show_awaited(frame->timeline, point);
    }
}

static inline void hqi_frame_pop(hqi_frame *frame) {
    hqi_top_frame = frame->outer;
}
