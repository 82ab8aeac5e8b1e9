/* What this thread is in the middle of: a stack, since a task may drive a blocking queue. */
#pragma once

#include "base/util.h"

typedef struct hqi_timeline hqi_timeline;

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

static inline void hqi_frame_pop(hqi_frame *frame) {
    hqi_top_frame = frame->outer;
}
