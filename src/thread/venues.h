/* All of hq's threads together: starting them, handing them jobs, and stopping them. */
#pragma once

#include "base/process.h"
#include "thread/job.h"

hq_status hqi_threads_start(void);

/* Call before accepting work. Afterwards jobs may be dispatched, and are sure to run. */
static inline hq_status hqi_threads_ready(void) {
    /* Acquire: pairs with hqi_threads_start, which sets the venues up first. */
    if (HQI_UNLIKELY(atomic_load_explicit(&hqi_process, memory_order_acquire) != HQI_THREADS_KEPT))
        return hqi_threads_start();
    return HQ_OK;
}

/* Hands each job to its venue, and empties the list. Call with no lock held. */
void hqi_dispatch(hqi_list *jobs);

static inline void hqi_dispatch_job(hqi_job *job) {
    hqi_list jobs = {0};
    hqi_jobs_add(&jobs, job);
    hqi_dispatch(&jobs);
}

/* Has each thread end as soon as it is idle. True once none is left; call again until then. */
bool hqi_threads_stop(void);

/* Whether there is a worker for each core, so that any other thread that spins is in the way. */
bool hqi_workers_fill_cores(void);

/* Whether so many tasks are blocked that no new ones are started. */
bool hqi_threads_at_limit(void);
