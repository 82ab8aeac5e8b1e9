#include "thread/seat.h"

#include "base/settings.h"

enum { SEATS_OF_OTHER_POOLS = 16 };

/* A job names its seat by the position in here. The first stays unused, so that 0 means none. */
static hqi_seat seats[1 + HQI_MAX_THREADS + SEATS_OF_OTHER_POOLS];

hqi_seat *hqi_seats_create(hqi_pool *pool, hqi_priority_counts *priority, unsigned count) {
    static uint16_t used = 1;
    hqi_seat *first = &seats[used];
    for (hqi_seat *seat = first; seat < first + count; seat++) {
        seat->pool = pool;
        seat->priority = priority;
        seat->number = used++;
    }
    return first;
}

/* Under the lock. Relaxed: the lock orders the writers, and readers take the lock before they act.
 */
static void add_relaxed(atomic_uint *counter, unsigned change) {
    const unsigned value = atomic_load_explicit(counter, memory_order_relaxed);
    atomic_store_explicit(counter, value + change, memory_order_relaxed);
}

/* Under the lock. Not relaxed: the pusher reads next whether anyone is searching. See pool.h. */
static void count_in(hqi_seat *seat, hqi_lane lane, unsigned count) {
    atomic_fetch_add(&seat->lanes[lane].count, count);
    if (lane != HQI_LANE_NORMAL)
        atomic_fetch_add(&seat->priority->in[lane], count);
}

unsigned hqi_seat_push(hqi_seat *seat, hqi_list *jobs) {
    const hqi_venue venue = hqi_job_at(jobs->first)->venue;
    unsigned total = 0;
    unsigned normal = 0;
    hqi_lock_take(&seat->lock);
    do {
        hqi_job *job = hqi_jobs_pop(jobs);
        /* Before `awaited` is read. Whoever sets that reads this, so one of the two promotes it. */
        atomic_store(&job->queued_at, seat->number);
        const hqi_lane lane = job->queued_in = hqi_job_lane(job);
        hqi_jobs_add(&seat->lanes[lane].jobs, job);
        if (lane == HQI_LANE_NORMAL)
            normal++;
        else
            count_in(seat, lane, 1);
        total++;
    } while (jobs->first && hqi_job_at(jobs->first)->venue == venue);
    count_in(seat, HQI_LANE_NORMAL, normal);
    hqi_lock_give(&seat->lock);
    return total;
}

/* Under the lock. */
HQI_ALWAYS_INLINE hqi_job *remove_job(hqi_seat *seat, hqi_job *job) {
    hqi_lane_jobs *lane = &seat->lanes[job->queued_in];
    hqi_list_remove(&lane->jobs, &job->link);
    add_relaxed(&lane->count, (unsigned)-1);
    if (job->queued_in != HQI_LANE_NORMAL)
        atomic_fetch_sub(&seat->priority->in[job->queued_in], 1);
    /* Relaxed: whoever finds a seat's number here looks again under that seat's lock. */
    atomic_store_explicit(&job->queued_at, 0, memory_order_relaxed);
    return job;
}

void hqi_seat_take(hqi_seat *seat, hqi_lane lane, unsigned count, hqi_list *jobs) {
    hqi_lock_take(&seat->lock);
    for (; count > 0 && seat->lanes[lane].jobs.first; count--)
        hqi_jobs_add(jobs, remove_job(seat, hqi_job_at(seat->lanes[lane].jobs.first)));
    hqi_lock_give(&seat->lock);
}

static hqi_job *pop(hqi_seat *seat, hqi_lane lane, bool requests_only) {
    if (hqi_seat_count(seat, lane) == 0)
        return NULL;
    hqi_lock_take(&seat->lock);
    hqi_job *job = hqi_job_at(seat->lanes[lane].jobs.first);
    job = job && !(requests_only && job->run) ? remove_job(seat, job) : NULL;
    add_relaxed(&seat->lanes[lane].taken, job != NULL);
    hqi_lock_give(&seat->lock);
    return job;
}

hqi_job *hqi_seat_pop(hqi_seat *seat, hqi_lane lane) {
    return pop(seat, lane, false);
}

hqi_job *hqi_seat_pop_request(hqi_seat *seat) {
    return pop(seat, HQI_LANE_AWAITED, true);
}

hqi_job *hqi_seat_extract_request(hqi_seat *seat) {
    hqi_lock_take(&seat->lock);
    hqi_link *link = seat->lanes[HQI_LANE_AWAITED].jobs.first;
    while (link && hqi_job_at(link)->run)
        link = link->next;
    hqi_job *request = link ? remove_job(seat, hqi_job_at(link)) : NULL;
    hqi_lock_give(&seat->lock);
    return request;
}

hqi_seat *hqi_seat_withdraw(hqi_job *job) {
    for (uint16_t number; (number = atomic_load(&job->queued_at));) {
        hqi_seat *seat = &seats[number];
        hqi_lock_take(&seat->lock);
        const bool there = atomic_load(&job->queued_at) == number;
        if (there)
            remove_job(seat, job);
        hqi_lock_give(&seat->lock);
        if (there)
            return seat;
    }
    return NULL;
}
