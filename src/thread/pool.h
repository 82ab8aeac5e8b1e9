/* A pool is a fixed number of seats, and a crew whose threads sit on them.
 *
 * A worker is *searching* if it will look at every seat's jobs before it runs anything or sleeps.
 * One rule keeps wake-ups from being lost: while a job waits, somebody is searching, or every seat
 * is taken and the monitor is on patrol. A pusher counts its job and then reads `searching` and
 * `empty_count`. A worker changes those and then reads the counts. All of it is sequentially
 * consistent, so one of them sees the other and calls hqi_pool_notify. tests/model/pool.pml checks
 * this. */
#pragma once

#include "thread/crew.h"
#include "thread/seat.h"

/* With more jobs than this under way without a seat, only awaited jobs are started. */
enum { HQI_MAX_BLOCKED = 1024 };

/* What the monitor remembers of one count between two looks. */
typedef struct hqi_standstill {
    unsigned count;
    uint64_t since_ns; /* it has not moved, although jobs were waiting; 0 if none were */
} hqi_standstill;

struct hqi_pool {
    hqi_venue venue;
    hqi_seat *seats;
    unsigned size;
    unsigned cores; /* that its threads can use */
    uint64_t
        patience_ns; /* with no step ending for this long, a worker that is awake is replaced */
    hqi_priority_counts priority;
    atomic_uint blocked; /* jobs under way whose thread has no seat */

    _Alignas(HQI_CACHE_LINE) atomic_uint searching;
    atomic_uint empty_count; /* written under lock */
    hqi_lock lock;
    hqi_list empty_seats; /* under lock */

    _Alignas(HQI_CACHE_LINE) hqi_patrol patrol;
    hqi_standstill steps; /* the monitor's, like `lanes` */
    hqi_standstill lanes[HQI_LANES];

    _Alignas(HQI_CACHE_LINE) hqi_crew crew;
};

/* A thread that is in the middle of a job asks for a seat. The request waits like an awaited job.
 */
typedef struct hqi_seat_request {
    hqi_job job;         /* has no function */
    hqi_seat *seat;      /* published by `granted` */
    atomic_uint granted; /* futex */
} hqi_seat_request;

/* On zeroed memory. `work` is what a thread does on a seat; it starts out searching. */
void hqi_pool_init(hqi_pool *pool, hqi_venue venue, unsigned size, hqi_job_fn work);

/* Everything below is called with no lock held. */

/* Moves over the first job of the list, and those that follow it with the same venue. A worker
 * passes its own seat, and any other thread NULL. */
void hqi_pool_push(hqi_pool *pool, hqi_seat *own, hqi_list *jobs);

/* Sees to it that `count` workers are searching, as far as there are seats for them. */
void hqi_pool_notify(hqi_pool *pool, unsigned count);

/* How many jobs wait in the lane, at all seats. */
unsigned hqi_pool_count(const hqi_pool *pool, hqi_lane lane);

static inline bool hqi_pool_has_priority_jobs(const hqi_pool *pool) {
    const atomic_uint *in = pool->priority.in;
    return atomic_load(&in[HQI_LANE_AWAITED]) | atomic_load(&in[HQI_LANE_CALLBACK]) |
           atomic_load(&in[HQI_LANE_URGENT]);
}

/* Whether it has a worker for each core. */
static inline bool hqi_pool_fills_cores(const hqi_pool *pool) {
    return pool->size - atomic_load(&pool->empty_count) >= pool->cores;
}

static inline bool hqi_pool_is_at_limit(const hqi_pool *pool) {
    return atomic_load(&pool->blocked) > HQI_MAX_BLOCKED;
}

/* Whether a job waits that a worker may start. */
bool hqi_pool_has_work(const hqi_pool *pool);

void hqi_pool_end_search(hqi_pool *pool);

/* The caller gives up a seat that it holds. If it is searching, it stops afterwards. */
void hqi_pool_vacate(hqi_seat *seat);

/* The caller passes a seat that it holds to the thread that made the request. */
void hqi_pool_grant(hqi_seat *seat, hqi_job *request);

/* For a pool's crew that cannot start a thread. A seat that waits for one counts as searching, so
 * no request is granted meanwhile. This passes such seats to the threads that have asked. */
void hqi_pool_make_do(hqi_crew *crew);

/* A job that was counted as blocked has ended, or has a seat again. */
void hqi_pool_unblock(hqi_pool *pool);

/* Moves the job to the awaited lane: now if it waits at a seat, or else when it next does. */
void hqi_pool_promote(hqi_job *job);
