#include "thread/worker.h"

#include "base/deadline.h"
#include "base/spin.h"
#include "thread/inheritance.h"

enum { STEP_BUDGET = 1024 }; /* steps before a worker lets waiting jobs go first */

_Thread_local hqi_worker *hqi_this_worker;

/* Relaxed, in the next two: only the seat's worker writes these, and the monitor merely samples
 * them. */
static void sit_down(hqi_worker *worker, hqi_seat *seat) {
    worker->seat = seat;
    worker->tenure = atomic_load(&seat->tenure);
    worker->pace.steps = atomic_load(&seat->steps);
    worker->slice_end = worker->pace.steps + STEP_BUDGET;
    atomic_store_explicit(&seat->thread_id, hqi_thread_id(), memory_order_relaxed);
    atomic_store_explicit(&seat->clock, hqi_thread_clock(), memory_order_relaxed);
}

static unsigned steps_of(const hqi_worker *worker) {
    return atomic_load_explicit(&worker->seat->steps, memory_order_relaxed);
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

bool hqi_worker_keep_seat(hqi_worker *worker, bool keeps_seat) {
    const bool before = worker->keeps_seat;
    forbid_replacement(worker);
    worker->keeps_seat = keeps_seat;
    if (worker->seat)
        allow_replacement(worker);
    return before;
}

static void restore_cores(hqi_worker *worker) {
    if (worker->cores_unsure)
        hqi_inheritance_restore_cores();
    worker->cores_unsure = false;
}

static void begin_search(hqi_worker *worker) {
    if (!worker->searching)
        atomic_fetch_add(&worker->pool->searching, 1);
    worker->searching = true;
}

/* False if it should sleep instead. A core has to be left for the thread that is to bring the next
 * job, so where there is a worker on each, they spin only by yielding. */
static bool begin_spin(hqi_worker *worker, hqi_spin *spin) {
    hqi_pool *pool = worker->pool;
    if (worker->has_spun)
        return false;
    *spin = (hqi_spin){.yields = hqi_pool_fills_cores(pool) && hqi_spin_may_yield()};
    if (!spin->yields && atomic_load(&pool->searching) - worker->searching + 1 >= pool->cores)
        return false;
    begin_search(worker);
    hqi_pace_stand_back(&worker->pace, steps_of(worker));
    return true;
}

void hqi_worker_end_search(hqi_worker *worker) {
    if (worker->searching)
        hqi_pool_end_search(worker->pool);
    worker->searching = worker->has_spun = false;
}

bool hqi_worker_linger(hqi_worker *worker, bool (*is_ready)(void *arg), void *arg) {
    hqi_spin spin;
    if (!hqi_worker_has_seat(worker) || hqi_pool_has_work(worker->pool) ||
        !begin_spin(worker, &spin))
        return false;
    while (!is_ready(arg)) {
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

static bool is_slice_over(const hqi_worker *worker) {
    return worker->step_ns != worker->slice_ns || (int)(steps_of(worker) - worker->slice_end) >= 0;
}

bool hqi_worker_should_yield_slowly(hqi_worker *worker, const hqi_job *job, uint64_t now_ns) {
    worker->step_ns = now_ns;
    /* The first step is always granted, or a job could be passed over for ever. */
    if (worker->fresh) {
        worker->fresh = false;
        /* Between jobs the clock is not read, so only now does it show that the last was long. */
        if (worker->slice_ns && now_ns != worker->slice_ns)
            hqi_inheritance_restore_cores();
        return false;
    }
    if (is_slice_over(worker)) {
        if (hqi_pool_has_work(worker->pool))
            return true;
        worker->slice_ns = now_ns;
        worker->slice_end = steps_of(worker) + STEP_BUDGET;
    }
    return has_jobs_ahead(worker->pool, hqi_job_lane(job));
}

bool hqi_worker_has_slept(hqi_worker *worker) {
    const hqi_usage before = worker->usage;
    const hqi_usage now = worker->usage = hqi_thread_usage();
    return now.sleeps != before.sleeps &&
           2 * (now.cpu_ns - before.cpu_ns) < now.time_ns - before.time_ns;
}

/* While others' jobs are not worth stealing, it naps and looks again. It counts as searching, so
 * that nobody is woken in its place. */
static hqi_job *pick(hqi_worker *worker) {
    hqi_job *job = hqi_pick(&worker->picker, worker->seat);
    while (!job && worker->picker.left_some) {
        begin_search(worker);
        hqi_nap(HQI_BRIEF_SPIN_NS);
        job = hqi_pick(&worker->picker, worker->seat);
    }
    return job;
}

/* NULL if it is time to get up. */
static hqi_job *next_job(hqi_worker *worker) {
    if (worker->step_ns != worker->slice_ns) {
        worker->slice_ns = worker->step_ns;
        restore_cores(worker);
        if (hqi_seat_count(worker->seat, HQI_LANE_NORMAL) > 0)
            hqi_pick_balance(&worker->picker, worker->seat);
    }
    hqi_job *job = pick(worker);
    if (!job || worker->searching)
        restore_cores(worker);
    hqi_spin spin;
    if (!job && begin_spin(worker, &spin)) {
        while (!job && hqi_spin_briefly(&spin))
            job = hqi_pool_has_work(worker->pool) ? pick(worker) : NULL;
    }
    worker->fresh = true;
    worker->slice_end = steps_of(worker) + STEP_BUDGET;
    worker->has_spun = false;
    return job;
}

/* Takes out the released job that this worker had best go straight on to, if it may. */
static hqi_job *keep_one(hqi_worker *worker, hqi_list *released) {
    const hqi_pool *pool = worker->pool;
    hqi_job *best = NULL;
    HQI_LIST_EACH (link, released) {
        hqi_job *job = hqi_job_at(link);
        if (job->venue == pool->venue && (!best || hqi_job_lane(job) < hqi_job_lane(best)))
            best = job;
    }
    if (!best || is_slice_over(worker) || hqi_pool_is_at_limit(pool))
        return NULL;
    /* Only a normal job may overtake the others of its lane. */
    if (hqi_pool_has_priority_jobs(pool) &&
        has_jobs_ahead(pool, (hqi_lane)hqi_min(hqi_job_lane(best) + 1, HQI_LANE_NORMAL)))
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
        if (worker->fresh) { /* a job that takes no steps counts as one */
            hqi_worker_count_step(worker);
            worker->step_ns = hqi_coarse_ns();
        }
        kept = released.first ? keep_one(worker, &released) : NULL;
        worker->fresh = true;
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
