/* The owner's side of a timeline: taking steps, parking, going idle and retiring. */
#pragma once

#include "order/frame.h"
#include "order/timeline.h"

/* What a timeline's job runs. */
hqi_job *hqi_timeline_run_job(hqi_job *job);

/* Gives the next operation to be appended to the turn's receiver. Is not itself counted. */
enum { HQI_TURN_SIZE = 2 * sizeof(hqi_op) };
void hqi_timeline_append_turn(hqi_timeline *timeline, hqi_turn *turn);

/* Takes steps on this thread: those up to `count` that weigh no more than `weight`, and light ones.
 * Hands the rest to the pool. The timeline may be gone afterwards. */
void hqi_timeline_drive(hqi_timeline *timeline, uint64_t count, hqi_op_weight weight);

/* For a step: sleeps on `point`, which the operation keeps alive, and frees the thread. */
hqi_step hqi_timeline_park(hqi_timeline *timeline, hqi_point point, hqi_wakeups *wakeups);

/* For a step: releases `span`, at the latest before the timeline goes idle. */
void hqi_timeline_release_later(hqi_timeline *timeline, hqi_source *span);

/* Drops a handle. After the last one and the last operation, the timeline retires. */
void hqi_timeline_release(hqi_timeline *timeline);

/* After each piece of user code. */
static inline void hqi_frame_forget_choice(hqi_frame *frame) {
    hqi_timeline *chosen = frame->chosen;
    if (HQI_UNLIKELY(chosen)) {
        frame->chosen = NULL;
        hqi_timeline_release(chosen);
    }
}
