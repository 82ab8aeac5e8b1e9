/* When a worker leaves the jobs to the others.
 *
 * Workers that share a stream of tiny jobs spend more on moving them between their caches than they
 * gain. So a worker whose jobs are tiny stands aside on trial, and stays there for as long as the
 * rest take jobs briskly. Trials that come to nothing get rarer. */
#pragma once

#include "base/util.h"

/* Starts as all zeroes. */
typedef struct hqi_aside {
    unsigned jobs;
    unsigned samples_to_skip;
    unsigned trial_interval;
    uint64_t sampled_ns;
} hqi_aside;

/* Counts a job. True if it is time for a trial. */
bool hqi_aside_is_due(hqi_aside *aside);

/* Offers the core for a few microseconds, and returns how long that was. */
uint64_t hqi_aside_wait(void);

/* Whether to stay aside, given what the others took during that wait. */
bool hqi_aside_pays(hqi_aside *aside, uint64_t jobs, uint64_t waited_ns);
