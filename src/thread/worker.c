#include "thread/worker.h"

#include "base/deadline.h"
#include "base/spin.h"
#include "thread/inheritance.h"

enum { STEP_BUDGET = 1024 }; /* steps before a worker lets waiting jobs go first */

_Thread_local hqi_worker *hqi_this_worker;

/* Relaxed, in the next two: only the seat's worker writes these, and the monitor merely samples. */
static void sit_down(hqi_worker *worker, hqi_seat *seat) {
    worker->seat = seat;
    worker->tenure = atomic_load(&seat->tenure);
    atomic_store_explicit(&seat->thread_id, hqi_thread_id(), memory_order_relaxed);
    atomic_store_explicit(&seat->clock, hqi_thread_clock(), memory_order_relaxed);
}

static void count_step(hqi_seat *seat) {
    const unsigned steps = atomic_load_explicit(&seat->steps, memory_order_relaxed);
    atomic_store_explicit(&seat->steps, steps + 1, memory_order_relaxed);
}

static void allow_replacement(hqi_worker *worker) {
    /* Release: the monitor may pass the seat on, with all that this thread has written to it. */
    if (!worker->keeps_seat)
        atomic_store_explicit(&worker->seat->tenure, ++worker->tenure, memory_order_release);
}

/* Afterwards the seat is surely this worker's, or NULL. */
static void forbid_replacement(hqi_worker *worker) {
    if (!worker->seat || worker->keeps_seat)
        return;
    uint64_t expected = worker->tenure++;
    if (!atomic_compare_exchange_strong(&worker->seat->tenure, &expected, worker->tenure))
        worker->seat = NULL;
}

static void restore_cores(hqi_worker *worker) {
    if (worker->cores_unsure)
        hqi_inheritance_restore_cores();
    worker->cores_unsure = false;
}

/* False if enough others are spinning, or this worker has had its spin. */
static bool begin_spin(hqi_worker *worker) {
    hqi_pool *pool = worker->pool;
    if (worker->has_spun || atomic_load(&pool->searching) - worker->searching >= pool->max_spinning)
        return false;
    if (!worker->searching)
        atomic_fetch_add(&pool->searching, 1);
    worker->searching = true;
    hqi_pace_stand_back(&worker->pace);
    return true;
}

void hqi_worker_end_search(hqi_worker *worker) {
    if (worker->searching)
        hqi_pool_end_search(worker->pool);
    worker->searching = worker->has_spun = false;
}

bool hqi_worker_linger(hqi_worker *worker, bool (*is_ready)(void *arg), void *arg) {
    if (!hqi_worker_has_seat(worker) || hqi_pool_has_work(worker->pool) || !begin_spin(worker))
        return false;
    for (hqi_spin spin = {0}; !is_ready(arg);) {
        if (hqi_pool_has_work(worker->pool))
            return false;
        worker->has_spun = !hqi_spin_briefly(&spin);
        if (worker->has_spun)
            return false;
    }
    return true;
}

static bool has_jobs_ahead(const hqi_pool *pool, hqi_lane lane) {
    for (hqi_lane ahead = 0; ahead < lane; ahead++) {
        if (hqi_pool_count(pool, ahead) > 0)
            return true;
    }
    return false;
}

static bool is_slice_over(const hqi_worker *worker, uint64_t now_ns) {
    return now_ns != worker->slice_ns || worker->steps > STEP_BUDGET;
}

static void begin_slice(hqi_worker *worker, uint64_t now_ns) {
    worker->slice_ns = now_ns;
    worker->steps = 1;
}

bool hqi_worker_should_yield(hqi_worker *worker, hqi_lane lane, uint64_t now_ns) {
    count_step(worker->seat);
    worker->pace.steps++;
    /* The first step is always granted, or a job could be passed over for ever. */
    if (worker->steps++ == 0)
        return false;
    if (HQI_UNLIKELY(is_slice_over(worker, now_ns))) {
        if (hqi_pool_has_work(worker->pool))
            return true;
        begin_slice(worker, now_ns);
    }
    return has_jobs_ahead(worker->pool, lane);
}

bool hqi_worker_has_slept(hqi_worker *worker) {
    const hqi_usage before = worker->usage;
    const hqi_usage now = worker->usage = hqi_thread_usage();
    return now.sleeps != before.sleeps &&
           2 * (now.cpu_ns - before.cpu_ns) < now.time_ns - before.time_ns;
}

/* NULL if it is time to get up. */
static hqi_job *next_job(hqi_worker *worker) {
    const uint64_t now_ns = hqi_coarse_ns();
    if (now_ns != worker->slice_ns) {
        worker->slice_ns = now_ns;
        restore_cores(worker);
        if (hqi_seat_count(worker->seat, HQI_LANE_NORMAL) > 0)
            hqi_pick_balance(&worker->picker, worker->seat);
    }
    hqi_job *job = hqi_pick(&worker->picker, worker->seat);
    if (!job || worker->searching)
        restore_cores(worker);
    if (!job && begin_spin(worker)) {
        for (hqi_spin spin = {0}; !job && hqi_spin_briefly(&spin);)
            job = hqi_pool_has_work(worker->pool) ? hqi_pick(&worker->picker, worker->seat) : NULL;
    }
    worker->steps = 0;
    worker->has_spun = false;
    return job;
}

/* Takes out the released job that this worker had best go straight on to, if it may. */
static hqi_job *keep_one(hqi_worker *worker, hqi_list *released) {
    hqi_job *best = NULL;
    HQI_LIST_EACH (link, released) {
        hqi_job *job = hqi_job_at(link);
        if (job->venue == worker->pool->venue && (!best || hqi_job_lane(job) < hqi_job_lane(best)))
            best = job;
    }
    if (!best || is_slice_over(worker, hqi_coarse_ns()) || hqi_pool_is_at_limit(worker->pool) ||
        has_jobs_ahead(worker->pool, hqi_min(hqi_job_lane(best) + 1, HQI_LANE_NORMAL)))
        return NULL;
    hqi_list_remove(released, &best->link);
    return best;
}

/* Returns the job to run next, or NULL. */
static hqi_job *run(hqi_worker *worker, hqi_job *job) {
    hqi_list released = {0};
    worker->keeps_seat = job->keeps_seat;
    worker->cores_unsure = true;
    allow_replacement(worker);
    hqi_inheritance_reset_floating_point();
    job->run(job, &released);
    if (hqi_forked())
        return NULL;
    forbid_replacement(worker);
    hqi_job *kept = NULL;
    if (worker->seat) {
        count_step(worker->seat);
        kept = released.first ? keep_one(worker, &released) : NULL;
        worker->steps += worker->steps == 0; /* so that jobs without steps use the slice up too */
    } else {
        restore_cores(worker);
        hqi_crew_expect_this_thread();
        hqi_pool_unblock(worker->pool);
    }
    if (released.first)
        worker->pool->crew.dispatch(&released);
    return kept;
}

static void work(hqi_worker *worker) {
    for (hqi_job *job = NULL; worker->seat && !hqi_forked();) {
        if (!job)
            job = next_job(worker);
        if (job && job->run) {
            hqi_worker_end_search(worker);
            job = run(worker, job);
            continue;
        }
        restore_cores(worker);
        hqi_crew_expect_this_thread();
        if (job)
            hqi_pool_grant(worker->seat, job);
        else
            hqi_pool_vacate(worker->seat);
        worker->seat = NULL;
    }
}

void hqi_worker_main(hqi_job *seat_job, hqi_list *released) {
    (void)released;
    hqi_seat *seat = HQI_OWNER(seat_job, hqi_seat, job);
    hqi_worker worker = {.pool = seat->pool, .searching = true, .usage = hqi_thread_usage()};
    hqi_this_worker = &worker;
    sit_down(&worker, seat);
    work(&worker);
    hqi_this_worker = NULL;
    if (!hqi_forked())
        hqi_worker_end_search(&worker);
}

bool hqi_worker_is_wanted(hqi_worker *worker) {
    return hqi_worker_has_seat(worker) && atomic_load(&worker->pool->searching) == 0 &&
           hqi_pool_has_work(worker->pool);
}

hqi_job *hqi_worker_prepare_request(hqi_worker *worker) {
    hqi_seat_request *request = &worker->request;
    request->job.venue = worker->pool->venue;
    request->job.lane = HQI_LANE_AWAITED;
    atomic_store(&request->granted, 0);
    return &request->job;
}

static bool await_grant(hqi_worker *worker, uint64_t deadline) {
    hqi_seat_request *request = &worker->request;
    for (uint64_t left; !atomic_load(&request->granted);) {
        if (!(left = hqi_time_left(deadline)))
            return false;
        hqi_futex_wait(&request->granted, 0, left);
    }
    sit_down(worker, request->seat);
    allow_replacement(worker);
    hqi_pool_unblock(worker->pool);
    return true;
}

bool hqi_worker_await_seat(hqi_worker *worker, uint64_t deadline) {
    forbid_replacement(worker);
    hqi_seat *seat = worker->seat;
    worker->seat = NULL;
    if (seat) {
        atomic_fetch_add(&worker->pool->blocked, 1);
        hqi_pool_vacate(seat);
    }
    return await_grant(worker, deadline);
}

void hqi_worker_resume_late(hqi_worker *worker) {
    if (worker->keeps_seat) {
        await_grant(worker, HQ_FOREVER);
        return;
    }
    /* The request is out of reach only while another thread is moving it. */
    while (!await_grant(worker, 0) && !hqi_seat_withdraw(&worker->request.job))
        hqi_futex_wait(&worker->request.granted, 0, 50 * HQI_MICROSECOND);
}
