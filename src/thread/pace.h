/* How long a worker that has run out of work keeps away from it.
 *
 * A worker that polls right behind a busy writer takes each cache line from it as it is being
 * filled, and both then move at the speed of the interconnect. Standing back lets the writer get
 * ahead, but delays a thread that is waiting for each answer. So the pause is in proportion to the
 * burst of short steps just taken, which makes it nothing in a round trip. As lockstep looks just
 * like a round trip, a longer pause is tried now and then: a writer answers it with a burst. */
#pragma once

#include "base/util.h"

/* Starts as all zeroes. */
typedef struct hqi_pace {
    unsigned steps; /* the worker's count of them at the last pause */
    uint64_t paused_ns;
    unsigned short_bursts;
    unsigned trial_interval;
} hqi_pace;

void hqi_pace_stand_back(hqi_pace *pace, unsigned step_count);
