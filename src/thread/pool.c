#include "thread/pool.h"

#include "base/settings.h"

enum { PUSHES_PER_SEAT = 64 };

void hqi_pool_init(hqi_pool *pool, hqi_venue venue, unsigned size, hqi_job_fn work) {
    pool->venue = venue;
    pool->size = size;
    pool->seats = hqi_seats_create(pool, &pool->priority, size);
    pool->cores = hqi_settings()->cores;
    for (unsigned i = size; i-- > 0;) {
        pool->seats[i].job.run = work;
        hqi_jobs_add(&pool->empty_seats, &pool->seats[i].job);
    }
    atomic_store(&pool->empty_count, size);
}

unsigned hqi_pool_count(const hqi_pool *pool, hqi_lane lane) {
    if (lane != HQI_LANE_NORMAL)
        return atomic_load(&pool->priority.in[lane]);
    unsigned count = 0;
    for (unsigned i = 0; i < pool->size; i++)
        count += hqi_seat_count(&pool->seats[i], lane);
    return count;
}

bool hqi_pool_has_work(const hqi_pool *pool) {
    if (HQI_UNLIKELY(hqi_pool_is_at_limit(pool)))
        return hqi_pool_count(pool, HQI_LANE_AWAITED) > 0;
    bool any = hqi_pool_has_priority_jobs(pool);
    for (unsigned i = 0; !any && i < pool->size; i++)
        any = hqi_seat_count(&pool->seats[i], HQI_LANE_NORMAL) > 0;
    return any;
}

static hqi_seat *take_empty_seat(hqi_pool *pool) {
    if (atomic_load(&pool->empty_count) == 0)
        return NULL;
    hqi_lock_take(&pool->lock);
    hqi_link *link = pool->empty_seats.last;
    if (link) {
        hqi_list_remove(&pool->empty_seats, link);
        atomic_fetch_sub(&pool->empty_count, 1);
    }
    hqi_lock_give(&pool->lock);
    return link ? HQI_OWNER(link, hqi_seat, job.link) : NULL;
}

static hqi_job *take_request(hqi_pool *pool) {
    hqi_job *request = NULL;
    for (unsigned i = 0; !request && i < pool->size && hqi_pool_count(pool, HQI_LANE_AWAITED); i++)
        request = hqi_seat_pop_request(&pool->seats[i]);
    return request;
}

void hqi_pool_grant(hqi_seat *seat, hqi_job *request) {
    hqi_seat_request *self = HQI_OWNER(request, hqi_seat_request, job);
    self->seat = seat;
    atomic_store(&self->granted, 1);
    hqi_futex_wake(&self->granted);
}

void hqi_pool_notify(hqi_pool *pool, unsigned count) {
    for (unsigned searching = atomic_load(&pool->searching); searching < count;) {
        const bool may_start = !hqi_pool_is_at_limit(pool) || hqi_pool_has_work(pool);
        hqi_seat *seat = may_start ? take_empty_seat(pool) : NULL;
        if (!seat) {
            if (searching == 0)
                hqi_monitor_patrol(&pool->patrol);
            return;
        }
        /* A thread that asks for a seat needs no other thread to bring it one. */
        hqi_job *request = take_request(pool);
        if (request) {
            hqi_pool_grant(seat, request);
            if (!hqi_pool_has_work(pool))
                return;
        } else {
            searching++;
            atomic_fetch_add(&pool->searching, 1);
            hqi_crew_push(&pool->crew, &seat->job);
        }
    }
}

void hqi_pool_push(hqi_pool *pool, hqi_seat *own, hqi_list *jobs) {
    /* Other threads go round the seats, so that no seat's lock becomes one that all share. They
     * stay at each for a while, so that a thief finds a batch there. */
    static _Thread_local unsigned pushes;
    if (!own)
        own = &pool->seats[pushes++ / PUSHES_PER_SEAT % pool->size];
    hqi_pool_notify(pool, hqi_seat_push(own, jobs));
}

static void notify_if_needed(hqi_pool *pool) {
    if (hqi_pool_has_work(pool) || hqi_pool_is_at_limit(pool))
        hqi_pool_notify(pool, 1);
}

void hqi_pool_end_search(hqi_pool *pool) {
    if (atomic_fetch_sub(&pool->searching, 1) == 1)
        notify_if_needed(pool);
}

void hqi_pool_vacate(hqi_seat *seat) {
    hqi_pool *pool = seat->pool;
    hqi_lock_take(&pool->lock);
    hqi_jobs_add(&pool->empty_seats, &seat->job);
    atomic_fetch_add(&pool->empty_count, 1);
    hqi_lock_give(&pool->lock);
    notify_if_needed(pool);
}

void hqi_pool_make_do(hqi_crew *crew) {
    hqi_pool *pool = HQI_OWNER(crew, hqi_pool, crew);
    for (unsigned i = 0; i < pool->size; i++) {
        hqi_job *request = hqi_seat_extract_request(&pool->seats[i]);
        hqi_job *seat_job = request ? hqi_crew_take_back(crew) : NULL;
        if (seat_job) {
            hqi_pool_grant(HQI_OWNER(seat_job, hqi_seat, job), request);
            hqi_pool_end_search(pool);
        } else if (request) {
            hqi_list jobs = {0};
            hqi_jobs_add(&jobs, request);
            hqi_pool_push(pool, &pool->seats[i], &jobs);
        }
    }
}

void hqi_pool_unblock(hqi_pool *pool) {
    if (atomic_fetch_sub(&pool->blocked, 1) == HQI_MAX_BLOCKED + 1)
        notify_if_needed(pool);
}

void hqi_pool_promote(hqi_job *job) {
    atomic_store(&job->awaited, true);
    hqi_seat *seat = hqi_seat_withdraw(job);
    if (seat) {
        hqi_list jobs = {0};
        hqi_jobs_add(&jobs, job);
        hqi_pool_push(seat->pool, seat, &jobs);
    }
}
