/* The monitor: one thread that looks after jobs which have found no thread. It sleeps unless a
 * patrol is on, and runs no user code. */
#pragma once

#include "base/list.h"
#include "base/util.h"

/* Something that the monitor looks at again and again, for as long as that is needed. */
typedef struct hqi_patrol {
    /* Returns the time until the next look; 0 ends the patrol. */
    uint64_t (*look)(struct hqi_patrol *patrol);
    /* Asked once more after `on` was cleared, since whoever saw it still set relies on the patrol.
     */
    bool (*is_needed)(struct hqi_patrol *patrol);
    atomic_bool on;
    hqi_link link;   /* under the monitor's lock until it has picked the patrol up */
    uint64_t due_ns; /* the monitor's */
} hqi_patrol;

/* False if its thread is not running and cannot be started. */
bool hqi_monitor_start(void);

/* Turns the patrol on unless it is. Call once `is_needed` holds, with no lock held. */
void hqi_monitor_patrol(hqi_patrol *patrol);

/* Makes an idle monitor ask again how long it may stay. */
void hqi_monitor_rouse(void);
