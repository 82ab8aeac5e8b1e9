/* Vector clocks. A clock says how much of each queue's work something follows. Unless a comment
 * says otherwise, all of this is under the checker's lock. */
#pragma once

#include "check/check.h"

/* Starts as all zeroes. */
typedef struct hqi_clock {
    uint64_t *ticks; /* by slot; a queue that uses buffers has one */
    unsigned size;
    const char *empty_wait; /* who, on the way here, has waited for an event with no recording */
} hqi_clock;

static inline uint64_t hqi_clock_at(const hqi_clock *clock, unsigned slot) {
    return slot < clock->size ? clock->ticks[slot] : 0;
}

void hqi_clock_set(hqi_clock *clock, unsigned slot, uint64_t tick);

/* Makes `clock` follow all that `other` does. */
void hqi_clock_join(hqi_clock *clock, const hqi_clock *other);

bool hqi_clock_covers(const hqi_clock *clock, const hqi_clock *other);
void hqi_clock_clear(hqi_clock *clock);

/* A shared clock, such as a recording's. That is final by the time the recording is complete. */
typedef struct hqi_moment {
    hqi_refs refs;
    hqi_clock clock;
} hqi_moment;

/* These three need no lock. */
hqi_moment *hqi_moment_create(void);
hqi_moment *hqi_moment_retain(hqi_moment *moment);
void hqi_moment_release(hqi_moment *moment);

/* Joins `clock` into `*moment`, which is replaced by a copy first if others hold it too. */
void hqi_moment_advance(hqi_moment **moment, const hqi_clock *clock);

/* Takes the lock itself. */
void hqi_moment_join(hqi_moment *moment, const hqi_moment *other);
