/* The owner's side of a timeline: taking steps, parking, going idle and retiring. */
#pragma once

#include "order/frame.h"
#include "order/timeline.h"

#include <stdlib.h>

/* What a timeline's job runs. */
void hqi_timeline_run_job(hqi_job *job, hqi_list *released);

/* Gives the next operation to be appended to the turn's receiver. Is not itself counted. */
enum { HQI_TURN_SIZE = HQI_OP_SIZE(sizeof(void *)) };
void hqi_timeline_append_turn(hqi_timeline *timeline, hqi_turn *turn);

/* Takes steps on this thread: those up to `count` that weigh no more than `weight`, and light ones.
 * Dispatches the rest. The timeline may be gone afterwards. */
void hqi_timeline_drive(hqi_timeline *timeline, uint64_t count, hqi_op_weight weight);

/* The same up to HQI_OP_ISSUE, but true if the caller is still the owner, with more to do. */
bool hqi_timeline_drive_and_keep(hqi_timeline *timeline, uint64_t count);

/* For a step: sleeps on `point`, which the operation keeps alive, and frees the thread. */
hqi_step hqi_timeline_park(hqi_timeline *timeline, hqi_point point, hqi_haste haste,
                           hqi_wakeups *wakeups);

/* For a light step that is about to pass the timeline on by itself: tells the hang report why. */
void hqi_timeline_show_activity(hqi_timeline *timeline, const char *activity);

/* The same, but the step is also taken again once a cancel covers it. `point` has a source. */
hqi_step hqi_timeline_park_until_cancel(hqi_timeline *timeline, hqi_point point, hqi_haste haste,
                                        hqi_wakeups *wakeups);

/* For whoever has raised `cancelled_until`, with no lock held: resumes the timeline from that. */
void hqi_timeline_interrupt(hqi_timeline *timeline);

/* For whoever has taken the timeline over from a step that returned HQI_STEP_PARKED by itself. */
void hqi_timeline_resume(hqi_timeline *timeline, hqi_wakeups *wakeups);

/* For a step: releases `source`, at the latest before the timeline goes idle. */
void hqi_timeline_release_later(hqi_timeline *timeline, hqi_source *source);

/* Drops a handle. After the last one and the last operation, the timeline retires. */
void hqi_timeline_release(hqi_timeline *timeline);

static inline void hqi_frame_forget_choice(hqi_frame *frame) {
    hqi_timeline *chosen = frame->chosen;
    frame->chosen = NULL;
    if (chosen)
        hqi_timeline_release(chosen);
}

/* After each piece of user code. */
static inline void hqi_frame_clear(hqi_frame *frame) {
    if (HQI_UNLIKELY(frame->chosen || frame->excuse)) {
        hqi_frame_drop_excuse(frame);
        hqi_frame_forget_choice(frame);
    }
}
