/* The job queue, and a worker's life: run, spin, sleep, retire. */
#include "thread/pool_state.h"

#include "base/deadline.h"
#include "base/spin.h"

enum {
    STEP_BUDGET = 1024,   /* steps before a worker lets queued jobs go first */
    MAX_URGENT_STREAK = 8 /* so that high priority cannot starve the rest */
};

#define SURPLUS_LIFETIME_NS (500 * HQI_MILLISECOND)

hqi_pool_state hqi_pool;
static hqi_pool_state *const pool = &hqi_pool;
static _Thread_local hqi_worker *this_worker;

/* Relaxed, here and below: a hint says when to take the lock, and the lock orders the rest. */
static bool hint(const atomic_bool *flag) {
    return atomic_load_explicit(flag, memory_order_relaxed);
}

/* Writes only on a change, to leave the cache line with its readers. */
static void set_hint(atomic_bool *flag, bool value) {
    if (hint(flag) != value)
        atomic_store_explicit(flag, value, memory_order_relaxed);
}

static void update_hints(void) {
    set_hint(&pool->has_jobs, !hqi_batch_is_empty(&pool->queue));
    set_hint(&pool->has_urgent_jobs, pool->queue.urgent.first != NULL);
}

static void set_searching(hqi_worker *worker, bool searching) {
    pool->searching = pool->searching - worker->searching + searching;
    worker->searching = searching;
}

atomic_uint *hqi_pool_rouse(void) {
    if (!pool->sleepers.last)
        return NULL;
    /* The latest sleeper has the warmest cache, and the earliest ones get to retire. */
    hqi_worker *worker = HQI_OWNER(pool->sleepers.last, hqi_worker, sleeper_link);
    hqi_list_remove(&pool->sleepers, &worker->sleeper_link);
    worker->asleep = false;
    pool->running++;
    set_searching(worker, true);
    atomic_store(&worker->wake, 1);
    return &worker->wake;
}

void hqi_pool_call_monitor(void) {
    atomic_fetch_add(&pool->monitor_calls, 1);
    hqi_futex_wake(&pool->monitor_calls);
}

void hqi_pool_unlock(void) {
    atomic_uint *sleeper = NULL;
    bool call_monitor = false;
    if (!hqi_batch_is_empty(&pool->queue) && pool->searching == 0) {
        const bool has_room = pool->running < pool->limit;
        sleeper = has_room ? hqi_pool_rouse() : NULL;
        if (!sleeper) {
            call_monitor = !pool->monitor_alert || (has_room && !pool->worker_wanted);
            pool->worker_wanted |= has_room;
            pool->monitor_alert = true;
            pool->monitor_needed = true;
        }
    }
    hqi_lock_give(&pool->lock);
    if (sleeper)
        hqi_futex_wake(sleeper);
    if (call_monitor)
        hqi_pool_call_monitor();
}

void hqi_pool_push_batch(hqi_batch *batch) {
    if (hqi_batch_is_empty(batch))
        return;
    hqi_lock_take(&pool->lock);
    hqi_jobs_append(&pool->queue.normal, batch->normal);
    hqi_jobs_append(&pool->queue.urgent, batch->urgent);
    update_hints();
    const bool stopped = !pool->monitor_running;
    hqi_pool_unlock();
    *batch = (hqi_batch){0};
    if (HQI_UNLIKELY(stopped))
        hqi_pool_start(); /* if this fails, the jobs wait for the next start */
}

void hqi_pool_push(hqi_job *job) {
    hqi_batch batch = {0};
    hqi_batch_add(&batch, job);
    hqi_pool_push_batch(&batch);
}

hqi_job *hqi_pool_push_all_but_one(hqi_batch *batch) {
    hqi_job *kept = hqi_jobs_pop(batch->urgent.first ? &batch->urgent : &batch->normal);
    hqi_pool_push_batch(batch);
    return kept;
}

static hqi_job *pop_job(void) {
    hqi_batch *queue = &pool->queue;
    const bool urgent =
        queue->urgent.first && (!queue->normal.first || pool->urgent_streak < MAX_URGENT_STREAK);
    pool->urgent_streak = urgent && queue->normal.first ? pool->urgent_streak + 1 : 0;
    pool->jobs_taken++;
    hqi_job *job = hqi_jobs_pop(urgent ? &queue->urgent : &queue->normal);
    update_hints();
    return job;
}

void hqi_pool_mark_blocked(hqi_worker *worker) {
    pool->running -= !worker->blocked;
    worker->blocked = true;
    set_hint(&worker->slice_over, true);
}

static void mark_running(hqi_worker *worker) {
    pool->running += worker->blocked;
    worker->blocked = false;
}

void hqi_pool_block(void) {
    if (!this_worker || hqi_forked())
        return;
    hqi_lock_take(&pool->lock);
    hqi_pool_mark_blocked(this_worker);
    hqi_pool_unlock();
}

void hqi_pool_unblock(void) {
    if (!this_worker || hqi_forked())
        return;
    hqi_lock_take(&pool->lock);
    mark_running(this_worker);
    hqi_lock_give(&pool->lock);
}

hqi_worker *hqi_pool_this_worker(void) {
    return this_worker;
}

bool hqi_pool_owns_this_thread(void) {
    return this_worker != NULL;
}

bool hqi_pool_has_jobs(void) {
    return hint(&pool->has_jobs);
}

bool hqi_worker_should_yield(hqi_worker *worker, bool urgent) {
    worker->pace.steps++;
    /* The first step is always granted, or a job could be passed over for ever. */
    if (worker->steps++ == 0)
        return false;
    if (hint(&worker->slice_over) || (!urgent && hint(&pool->has_urgent_jobs)))
        return true;
    return worker->steps > STEP_BUDGET && hqi_pool_has_jobs();
}

static bool may_spin(const hqi_worker *worker) {
    return !worker->has_spun && !worker->blocked && !pool->stopping &&
           pool->running <= pool->limit && pool->searching == worker->searching;
}

bool hqi_worker_begin_spin(hqi_worker *worker) {
    if (hqi_pool_has_jobs())
        return false;
    hqi_lock_take(&pool->lock);
    const bool granted = may_spin(worker);
    set_searching(worker, granted);
    hqi_lock_give(&pool->lock);
    return granted;
}

void hqi_worker_end_spin(hqi_worker *worker) {
    hqi_lock_take(&pool->lock);
    set_searching(worker, false);
    hqi_pool_unlock();
}

void hqi_worker_stand_back(hqi_worker *worker) {
    hqi_pace_stand_back(&worker->pace);
}

void hqi_worker_spun_in_vain(hqi_worker *worker) {
    worker->has_spun = true;
}

static void spin_for_jobs(hqi_worker *worker) {
    set_searching(worker, true);
    hqi_lock_give(&pool->lock);
    hqi_worker_stand_back(worker);
    hqi_spin spin = {0};
    while (!hqi_pool_has_jobs() && !worker->has_spun)
        worker->has_spun = !hqi_spin_briefly(&spin);
    hqi_lock_take(&pool->lock);
}

/* Enters and leaves with the lock held. False if the worker is to retire. */
static bool sleep_for_jobs(hqi_worker *worker) {
    set_searching(worker, false);
    pool->running--;
    if (pool->stopping)
        return false;
    worker->asleep = true;
    atomic_store(&worker->wake, 0);
    hqi_list_append(&pool->sleepers, &worker->sleeper_link);
    while (worker->asleep) {
        const bool surplus = pool->threads > pool->limit;
        const uint64_t deadline = hqi_deadline(surplus ? SURPLUS_LIFETIME_NS : HQ_FOREVER);
        hqi_pool_unlock();
        for (uint64_t left; !atomic_load(&worker->wake) && (left = hqi_time_left(deadline));)
            hqi_futex_wait(&worker->wake, 0, left);
        hqi_lock_take(&pool->lock);
        if (worker->asleep && pool->threads > pool->limit) {
            hqi_list_remove(&pool->sleepers, &worker->sleeper_link);
            return false;
        }
    }
    worker->has_spun = false;
    return true;
}

/* Enters and leaves with the lock held. It counts as searching, so nobody is woken in its place. */
static void stand_aside(hqi_worker *worker) {
    set_searching(worker, true);
    for (bool pays = true; pays;) {
        const unsigned before = pool->jobs_taken;
        hqi_lock_give(&pool->lock);
        const uint64_t waited_ns = hqi_aside_wait();
        hqi_lock_take(&pool->lock);
        pays = hqi_aside_pays(&worker->aside, pool->jobs_taken - before, waited_ns);
    }
}

/* Queues `unfinished`, if any, and waits for a job. NULL retires the worker. */
static hqi_job *take_job(hqi_worker *worker, hqi_job *unfinished) {
    const bool tiny_jobs = hqi_aside_is_due(&worker->aside);
    hqi_lock_take(&pool->lock);
    mark_running(worker);
    if (unfinished) {
        hqi_batch_add(&pool->queue, unfinished);
        update_hints();
    }
    if (tiny_jobs && pool->running > 1 && may_spin(worker))
        stand_aside(worker);
    while (hqi_batch_is_empty(&pool->queue) || pool->running > pool->limit) {
        if (may_spin(worker)) {
            spin_for_jobs(worker);
        } else if (!sleep_for_jobs(worker)) {
            pool->threads--;
            worker->exited = true;
            hqi_pool_unlock();
            hqi_pool_call_monitor();
            return NULL;
        }
    }
    hqi_job *job = pop_job();
    set_searching(worker, false);
    set_hint(&worker->slice_over, false);
    hqi_pool_unlock();
    worker->steps = 0;
    worker->has_spun = false;
    return job;
}

static void count_visit(hqi_worker *worker) {
    /* Relaxed: only this thread writes it, and the monitor merely samples it. */
    const uint64_t visits = atomic_load_explicit(&worker->visits, memory_order_relaxed);
    atomic_store_explicit(&worker->visits, visits + 1, memory_order_relaxed);
}

void hqi_worker_main(void *arg) {
    hqi_worker *worker = this_worker = arg;
    hqi_thread_set_name("hq-worker");
    hqi_spin_allow_changing_core();
    const int thread_id = hqi_thread_id();
    hqi_lock_take(&pool->lock);
    worker->thread_id = thread_id;
    hqi_lock_give(&pool->lock);

    hqi_job *job = NULL;
    while ((job = take_job(worker, job))) {
        count_visit(worker);
        do
            job = job->run(job);
        while (job && !hqi_forked() && !hqi_worker_should_yield(worker, job->urgent));
        if (hqi_forked())
            return; /* a task forked, and the child let it return */
        count_visit(worker);
    }
}
