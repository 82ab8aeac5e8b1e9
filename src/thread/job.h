/* Something for a worker to do, and a FIFO of such things. */
#pragma once

#include "base/util.h"

typedef struct hqi_job hqi_job;

/* Returns a job that the same worker should take next, or NULL. May free its own job. */
typedef hqi_job *(*hqi_job_fn)(hqi_job *job);

struct hqi_job {
    hqi_job *next;
    hqi_job_fn run;
    bool urgent;
};

typedef struct hqi_jobs {
    hqi_job *first;
    hqi_job *last;
} hqi_jobs;

static inline void hqi_jobs_append(hqi_jobs *jobs, hqi_jobs more) {
    if (!more.first)
        return;
    *(jobs->first ? &jobs->last->next : &jobs->first) = more.first;
    jobs->last = more.last;
}

static inline void hqi_jobs_push(hqi_jobs *jobs, hqi_job *job) {
    job->next = NULL;
    hqi_jobs_append(jobs, (hqi_jobs){job, job});
}

static inline hqi_job *hqi_jobs_pop(hqi_jobs *jobs) {
    hqi_job *job = jobs->first;
    if (job)
        jobs->first = job->next;
    return job;
}

/* Jobs on their way to the pool, by priority. */
typedef struct hqi_batch {
    hqi_jobs normal;
    hqi_jobs urgent;
} hqi_batch;

static inline void hqi_batch_add(hqi_batch *batch, hqi_job *job) {
    hqi_jobs_push(job->urgent ? &batch->urgent : &batch->normal, job);
}

static inline bool hqi_batch_is_empty(const hqi_batch *batch) {
    return !batch->normal.first && !batch->urgent.first;
}
