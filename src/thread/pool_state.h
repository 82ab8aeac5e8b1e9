/* What the workers (pool.c) and their monitor (monitor.c) share.
 *
 * One lock guards the state, and one invariant rules out lost wake-ups: whenever that lock is free
 * and a job is queued, a worker is searching or the monitor is alert. Whoever could break the
 * invariant leaves through hqi_pool_unlock, which mends it. tests/model/pool.pml checks this. */
#pragma once

#include "base/list.h"
#include "base/lock.h"
#include "base/os.h"
#include "thread/aside.h"
#include "thread/pace.h"
#include "thread/pool.h"

struct hqi_worker {
    /* Its own. */
    unsigned steps; /* since it last took a job from the queue */
    bool has_spun;
    hqi_pace pace;
    hqi_aside aside;

    /* Under the pool's lock. */
    hqi_link sleeper_link;
    bool asleep;
    bool searching; /* will look at the queue before it runs anything or sleeps */
    bool blocked;   /* in a job, but not counted as running */
    bool exited;
    int thread_id;

    atomic_uint wake;         /* futex; 1 once taken off the sleepers */
    atomic_bool slice_over;   /* the monitor wants it back at the queue */
    _Atomic(uint64_t) visits; /* odd while in a job */

    /* The monitor's. */
    hqi_link link;
    uv_thread_t thread;
    uint64_t visits_at_last_tick;
    char own_line[HQI_CACHE_LINE];
};

typedef struct hqi_pool_state {
    _Alignas(HQI_CACHE_LINE) hqi_lock lock;
    bool monitor_running;
    bool monitor_alert;  /* it will look again without being woken */
    bool monitor_needed; /* jobs had to wait since its last tick */
    bool worker_wanted;  /* it has been told to add one */
    bool stopping;
    unsigned limit;     /* on running */
    unsigned running;   /* workers that are awake and not blocked */
    unsigned searching; /* of those */
    unsigned threads;
    unsigned urgent_streak;
    unsigned jobs_taken; /* wraps around */
    hqi_batch queue;

    /* Copies for those who poll without the lock. */
    _Alignas(HQI_CACHE_LINE) atomic_bool has_jobs;
    _Alignas(HQI_CACHE_LINE) atomic_bool has_urgent_jobs;

    _Alignas(HQI_CACHE_LINE) hqi_list sleepers;
    atomic_uint monitor_calls; /* futex; changes whenever the monitor is called */
} hqi_pool_state;

extern hqi_pool_state hqi_pool;

/* Gives the lock back, after finding someone for the queued jobs. */
void hqi_pool_unlock(void);

/* Under the lock. */
void hqi_pool_mark_blocked(hqi_worker *worker);

/* Under the lock. Counts the latest sleeper as searching; returns the futex to wake, or NULL. */
atomic_uint *hqi_pool_rouse(void);

void hqi_pool_call_monitor(void);

void hqi_worker_main(void *arg);
