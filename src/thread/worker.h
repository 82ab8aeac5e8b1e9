/* A worker's life on a seat: pick a job, run it, spin for the next, and get up. */
#pragma once

#include "thread/pace.h"
#include "thread/pick.h"

/* On the stack of a pool's thread, from when it takes a seat until it goes back to its crew. All of
 * it is that thread's own, but for the request. */
typedef struct hqi_worker {
    hqi_pool *pool;
    hqi_seat *seat;  /* NULL in a sync, and once it knows that it has been replaced */
    uint64_t tenure; /* the seat's, as this worker last set it */
    bool keeps_seat; /* the running job's */
    bool searching;
    bool has_spun;      /* in vain, so it is time to sleep */
    bool cores_unsure;  /* user code has run since it last looked at its cores */
    bool fresh;         /* has picked a job and taken no step of it */
    unsigned slice_end; /* the seat's count of steps at which its time slice ends at the latest */
    uint64_t slice_ns;  /* a time slice lasts while the coarse clock has this value */
    uint64_t step_ns;   /* that clock at its latest step, which saves reading it between jobs */
    hqi_picker picker;
    hqi_pace pace;
    hqi_usage usage;
    hqi_seat_request request;
} hqi_worker;

/* NULL on any other thread. */
extern _Thread_local hqi_worker *hqi_this_worker;

/* What a seat's job runs. */
void hqi_worker_main(hqi_job *seat_job, hqi_list *released);

/* --- For a job that takes many steps --- */

static inline bool hqi_worker_has_seat(hqi_worker *worker) {
    /* Relaxed: a worker that misses its replacement here only takes one more step. */
    if (worker->seat &&
        atomic_load_explicit(&worker->seat->tenure, memory_order_relaxed) != worker->tenure)
        worker->seat = NULL;
    return worker->seat != NULL;
}

/* Relaxed: only the seat's worker writes this, and the monitor merely samples it. */
static inline unsigned hqi_worker_count_step(hqi_worker *worker) {
    const unsigned steps = atomic_load_explicit(&worker->seat->steps, memory_order_relaxed) + 1;
    atomic_store_explicit(&worker->seat->steps, steps, memory_order_relaxed);
    return steps;
}

bool hqi_worker_should_yield_slowly(hqi_worker *worker, const hqi_job *job, uint64_t now_ns);

/* For a worker with a seat. Counts a step of `job` that is about to start, and is true if other
 * jobs are owed the seat first. `now_ns` is on the coarse clock. */
static inline bool hqi_worker_should_yield(hqi_worker *worker, const hqi_job *job,
                                           uint64_t now_ns) {
    const unsigned steps = hqi_worker_count_step(worker);
    return HQI_UNLIKELY(worker->fresh || steps == worker->slice_end || now_ns != worker->slice_ns ||
                        hqi_pool_has_priority_jobs(worker->pool)) &&
           hqi_worker_should_yield_slowly(worker, job, now_ns);
}

/* Says whether the running job may be replaced from now on, and returns what held before. */
bool hqi_worker_keep_seat(hqi_worker *worker, bool keeps_seat);

/* For one that has been replaced: whether it has mostly slept since it last asked. */
bool hqi_worker_has_slept(hqi_worker *worker);

/* Spins until `is_ready(arg)`, so that the job can go on without a trip through the pool. False if
 * the job should return instead. */
bool hqi_worker_linger(hqi_worker *worker, bool (*is_ready)(void *arg), void *arg);

/* Must come between that and the next step. A job that returns instead leaves it searching. */
void hqi_worker_end_search(hqi_worker *worker);

/* --- For a job that syncs --- */

/* Whether a job waits for the seat on which this worker is only polling. */
bool hqi_worker_is_wanted(hqi_worker *worker);

/* Readies the worker's request, which is to be dispatched when the sync has ended. */
hqi_job *hqi_worker_prepare_request(hqi_worker *worker);

/* Gives up the seat and sleeps until the request is granted. False at the deadline. */
bool hqi_worker_await_seat(hqi_worker *worker, uint64_t deadline);

/* After that deadline, once the request has been or is being dispatched. A job that keeps its seat
 * goes on waiting for one. Any other goes on without, so that its timeout is kept. */
void hqi_worker_resume_late(hqi_worker *worker);
