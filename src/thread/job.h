/* A job is something for one of hq's threads to do. */
#pragma once

#include "base/list.h"
#include "base/util.h"

/* Which threads run a job. docs/architecture.md says why they are kept apart. */
typedef enum __attribute__((packed)) hqi_venue {
    /* Pools, in which a fixed number of jobs run at once. */
    HQI_VENUE_WORKERS,   /* tasks and completion callbacks */
    HQI_VENUE_ISSUERS,   /* device work that was held back */
    HQI_VENUE_CALLBACKS, /* completion callbacks that no worker was free for */
    /* Crews, in which every job gets a thread at once. */
    HQI_VENUE_IO,      /* tasks of I/O queues */
    HQI_VENUE_SERVICE, /* hq's own code that waits for a driver or a file */
    HQI_VENUES,
    HQI_POOLS = HQI_VENUE_IO
} hqi_venue;

/* A job's priority in a pool, highest first. */
typedef enum __attribute__((packed)) hqi_lane {
    HQI_LANE_AWAITED, /* what a task syncs, and a task whose sync has ended */
    HQI_LANE_CALLBACK,
    HQI_LANE_URGENT,
    HQI_LANE_NORMAL,
    HQI_LANES
} hqi_lane;

typedef struct hqi_job hqi_job;

/* Adds to `released` the jobs that it has made ready; the thread may then run one of them next
 * without waking another. May free its own job. */
typedef void (*hqi_job_fn)(hqi_job *job, hqi_list *released);

struct hqi_job {
    hqi_link link;
    hqi_job_fn run;
    hqi_venue venue;
    hqi_lane lane;
    bool keeps_seat;     /* its worker is not replaced, whatever it does */
    atomic_bool awaited; /* overrides `lane`; any thread may set it */

    /* While it waits at a seat, under that seat's lock. */
    hqi_lane queued_in;
    _Atomic(uint16_t) queued_at; /* the seat's number; otherwise 0 */
};

static inline hqi_job *hqi_job_at(hqi_link *link) {
    return link ? HQI_OWNER(link, hqi_job, link) : NULL;
}

static inline hqi_lane hqi_job_lane(const hqi_job *job) {
    return atomic_load(&job->awaited) ? HQI_LANE_AWAITED : job->lane;
}

static inline void hqi_jobs_add(hqi_list *jobs, hqi_job *job) {
    hqi_list_append(jobs, &job->link);
}

static inline hqi_job *hqi_jobs_pop(hqi_list *jobs) {
    return hqi_job_at(hqi_list_pop(jobs));
}
