/* A seat is the right to run one job of a pool at a time. A thread that holds one is a worker.
 *
 * Each seat has its own waiting jobs and its own lock, so busy workers share neither. */
#pragma once

#include "base/lock.h"
#include "base/os.h"
#include "thread/job.h"

typedef struct hqi_pool hqi_pool;

/* How many jobs wait in each lane above the normal one, over all the seats of a pool. Ordinary work
 * only reads this. */
typedef struct hqi_priority_counts {
    atomic_uint in[HQI_LANE_NORMAL];
} hqi_priority_counts;

typedef struct hqi_lane_jobs {
    hqi_list jobs;
    atomic_uint count; /* written under the lock */
    atomic_uint taken; /* likewise; to be run, not merely moved; wraps around */
} hqi_lane_jobs;

/* The monitor's last look at the thread on a seat. */
typedef struct hqi_seat_sample {
    clockid_t clock;
    uint64_t time_ns;
    uint64_t cpu_ns;
    bool asleep;
} hqi_seat_sample;

typedef struct hqi_seat {
    /* The normal lane comes last, and so shares a cache line with the lock. */
    _Alignas(HQI_CACHE_LINE) hqi_priority_counts *priority;
    hqi_lane_jobs lanes[HQI_LANES];
    hqi_lock lock;
    uint16_t number;

    _Alignas(HQI_CACHE_LINE) hqi_pool *pool;
    hqi_job job; /* has a thread of the pool's crew take the seat; links an empty seat */
    hqi_seat_sample sample;

    /* The worker writes these, and the monitor reads them. `tenure` is odd while the worker is in
     * a job during which it may be replaced. Whoever makes it even again, worker or monitor, has
     * the seat. */
    _Alignas(HQI_CACHE_LINE) _Atomic(uint64_t) tenure;
    atomic_uint steps; /* that have ended; wraps around */
    atomic_int thread_id;
    _Atomic(clockid_t) clock; /* of that thread's CPU time */
} hqi_seat;

/* Hands out `count` neighbouring seats, for the life of the process. */
hqi_seat *hqi_seats_create(hqi_pool *pool, hqi_priority_counts *priority, unsigned count);

static inline unsigned hqi_seat_count(const hqi_seat *seat, hqi_lane lane) {
    return atomic_load(&seat->lanes[lane].count);
}

/* Moves over the first job of the list, and those that follow it with the same venue. Returns how
 * many those were. */
unsigned hqi_seat_push(hqi_seat *seat, hqi_list *jobs);

/* Moves up to `count` of the lane's oldest jobs to `jobs`. */
void hqi_seat_take(hqi_seat *seat, hqi_lane lane, unsigned count, hqi_list *jobs);

/* The lane's oldest job, or NULL. */
hqi_job *hqi_seat_pop(hqi_seat *seat, hqi_lane lane);

/* The oldest awaited job if it has no function, which marks a request for a seat; else NULL. */
hqi_job *hqi_seat_pop_request(hqi_seat *seat);

/* The oldest such request, whatever waits ahead of it; NULL if there is none. */
hqi_job *hqi_seat_extract_request(hqi_seat *seat);

/* Takes the job away from the seat where it waits, and returns that; NULL if it waits at none. */
hqi_seat *hqi_seat_withdraw(hqi_job *job);
