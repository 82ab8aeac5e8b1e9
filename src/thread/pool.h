/* The worker threads that all queues share. */
#pragma once

#include "base/process.h"
#include "thread/job.h"

hq_status hqi_pool_start(void);

/* Call before accepting work: afterwards a pushed job is sure to run. */
static inline hq_status hqi_pool_ready(void) {
    /* Relaxed: a hint. A push to a stopped pool starts it too, but cannot report a failure. */
    if (HQI_UNLIKELY(atomic_load_explicit(&hqi_process, memory_order_relaxed) !=
                     HQI_THREADS_RUNNING))
        return hqi_pool_start();
    return HQ_OK;
}

/* Lets the workers run out of jobs and joins them. False if the deadline came first. */
bool hqi_pool_stop(uint64_t deadline);

/* Hands the jobs over and empties the batch. Call with no lock held. */
void hqi_pool_push_batch(hqi_batch *batch);
void hqi_pool_push(hqi_job *job);

/* For a job that is about to return: going straight on to one saves waking another worker. */
hqi_job *hqi_pool_push_all_but_one(hqi_batch *batch);

/* Bracket a wait, so that another worker takes over at once. They do nothing on other threads. */
void hqi_pool_block(void);
void hqi_pool_unblock(void);

bool hqi_pool_owns_this_thread(void);

/* The rest is for a job that runs many short steps. */
typedef struct hqi_worker hqi_worker;
hqi_worker *hqi_pool_this_worker(void);

/* Counts one step; true if other jobs are owed this worker. */
bool hqi_worker_should_yield(hqi_worker *worker, bool urgent);

/* Makes the worker the pool's one spinner, so that it may poll for more of its own steps. False if
 * it is needed elsewhere. It must stop once hqi_pool_has_jobs. */
bool hqi_worker_begin_spin(hqi_worker *worker);

/* For the spinner, before it polls. See pace.h. */
void hqi_worker_stand_back(hqi_worker *worker);

/* Must precede the next step. A job that returns instead may stay the spinner. */
void hqi_worker_end_spin(hqi_worker *worker);

/* Sends the worker to sleep without another spin once its job has returned. */
void hqi_worker_spun_in_vain(hqi_worker *worker);

bool hqi_pool_has_jobs(void);
