/* The thread that adds and joins workers. It sleeps unless jobs are waiting for one; then it ticks,
 * ends time slices, and stops counting workers that are stuck, so that others take their place. */
#include "thread/pool_state.h"

#include "base/deadline.h"
#include "base/settings.h"

#include <stdlib.h>

enum { MAX_BLOCKED = 1024 };

#define TICK_NS HQI_MILLISECOND
#define CALM_TICK_NS (4 * HQI_MILLISECOND)   /* while jobs keep ending */
#define QUICK_TICK_NS (50 * HQI_MICROSECOND) /* while it keeps finding blocked workers */

/* A task that polls, as MPI does, looks like one that computes. It counts as blocked only when no
 * job at all has ended for this long; the patience shrinks as long as that stays so. */
#define PATIENCE_NS (100 * HQI_MILLISECOND)

typedef struct {
    uint64_t since_ns;
    uint64_t patience_ns;
} stall_clock;

static hqi_pool_state *const pool = &hqi_pool;

/* Order: lifecycle, then the pool's lock. */
static uv_mutex_t lifecycle = PTHREAD_MUTEX_INITIALIZER;
static uv_thread_t monitor;
static bool monitor_joinable; /* under lifecycle */
static hqi_list workers;      /* the monitor's while it runs, else under lifecycle */

/* Returns a libuv result. */
static int add_worker(void) {
    hqi_worker *worker = calloc(1, sizeof *worker);
    if (!worker)
        return UV_ENOMEM;
    worker->searching = true;
    hqi_lock_take(&pool->lock);
    pool->threads++;
    pool->running++;
    pool->searching++;
    hqi_lock_give(&pool->lock);

    const int result = hqi_thread_start(&worker->thread, hqi_worker_main, worker);
    if (result == 0) {
        hqi_list_append(&workers, &worker->link);
        return 0;
    }
    hqi_lock_take(&pool->lock);
    pool->threads--;
    pool->running--;
    pool->searching--;
    pool->worker_wanted = true; /* at the next tick, not at once */
    hqi_pool_unlock();
    free(worker);
    return result;
}

static void join_exited_workers(void) {
    for (hqi_link *link = workers.first; link;) {
        hqi_worker *worker = HQI_OWNER(link, hqi_worker, link);
        link = link->next;
        hqi_lock_take(&pool->lock);
        const bool exited = worker->exited;
        hqi_lock_give(&pool->lock);
        if (exited) {
            uv_thread_join(&worker->thread);
            hqi_list_remove(&workers, &worker->link);
            free(worker);
        }
    }
}

/* Under the lock. */
static bool is_running_same_job(hqi_worker *worker) {
    const uint64_t visits = atomic_load(&worker->visits);
    return visits % 2 == 1 && visits == worker->visits_at_last_tick && !worker->blocked &&
           !worker->searching;
}

/* True if the worker turned out to be blocked. */
static bool inspect(hqi_worker *worker, bool stalled) {
    hqi_lock_take(&pool->lock);
    const bool suspect = is_running_same_job(worker);
    const int thread_id = worker->thread_id;
    hqi_lock_give(&pool->lock);
    if (!suspect)
        return false;
    atomic_store(&worker->slice_over, true);
    if (!stalled && !hqi_thread_is_asleep(thread_id))
        return false;
    hqi_lock_take(&pool->lock);
    if (is_running_same_job(worker))
        hqi_pool_mark_blocked(worker);
    hqi_pool_unlock();
    return true;
}

/* Returns the time until the next one. */
static uint64_t tick(stall_clock *stall) {
    const uint64_t now = uv_hrtime();
    const bool backlog = hqi_pool_has_jobs();
    const bool stalled = backlog && now - stall->since_ns > stall->patience_ns;
    bool found = false;
    bool job_ended = false;
    HQI_LIST_EACH (link, &workers) {
        hqi_worker *worker = HQI_OWNER(link, hqi_worker, link);
        const uint64_t visits = atomic_load(&worker->visits);
        job_ended |= visits / 2 != worker->visits_at_last_tick / 2;
        found |= backlog && inspect(worker, stalled);
        worker->visits_at_last_tick = visits;
    }
    if (job_ended || !backlog)
        *stall = (stall_clock){now, PATIENCE_NS};
    else if (stalled)
        *stall = (stall_clock){now, stall->patience_ns / 4 * 3};
    return found ? QUICK_TICK_NS : job_ended && backlog ? CALM_TICK_NS : TICK_NS;
}

/* Under the lock. */
static bool needs_worker(void) {
    return !hqi_batch_is_empty(&pool->queue) && pool->searching == 0 && !pool->sleepers.first &&
           pool->running < pool->limit && pool->threads < pool->limit + MAX_BLOCKED;
}

static void monitor_main(void *arg) {
    (void)arg;
    hqi_thread_set_name("hq-monitor");
    stall_clock stall = {uv_hrtime(), PATIENCE_NS};
    uint64_t next_tick = 0;
    for (;;) {
        const unsigned calls = atomic_load(&pool->monitor_calls);
        join_exited_workers();
        const bool due = hqi_time_left(next_tick) == 0;
        if (due)
            next_tick = hqi_deadline(tick(&stall));

        hqi_lock_take(&pool->lock);
        const bool backlog = !hqi_batch_is_empty(&pool->queue);
        if (pool->stopping && !workers.first && !backlog)
            break;
        const bool grow = needs_worker();
        if (grow || due)
            pool->worker_wanted = false;
        const bool alert = pool->monitor_alert = backlog || pool->monitor_needed;
        pool->monitor_needed &= !due;
        hqi_lock_give(&pool->lock);

        if (grow && add_worker() == 0)
            continue;
        hqi_futex_wait(&pool->monitor_calls, calls, alert ? hqi_time_left(next_tick) : HQ_FOREVER);
        if (!alert)
            stall = (stall_clock){uv_hrtime(), PATIENCE_NS};
    }
    pool->monitor_running = false;
    hqi_lock_give(&pool->lock);
}

/* Under lifecycle, once the monitor has left its loop. */
static void join_monitor(void) {
    if (monitor_joinable)
        uv_thread_join(&monitor);
    monitor_joinable = false;
}

/* Under lifecycle. The first worker is made here, where a failure can still be reported. */
static hq_status start_threads(void) {
    hqi_process_watch();
    const unsigned limit = hqi_settings()->threads;
    hqi_lock_take(&pool->lock);
    const bool running = pool->monitor_running;
    pool->limit = limit;
    pool->monitor_running = true;
    hqi_lock_give(&pool->lock);
    if (running)
        return HQ_OK;

    join_monitor();
    int result = workers.first ? 0 : add_worker();
    if (result == 0)
        result = hqi_thread_start(&monitor, monitor_main, NULL);
    monitor_joinable = result == 0;
    atomic_store(&hqi_process, result == 0 ? HQI_THREADS_RUNNING : HQI_NO_THREADS);
    if (result == 0)
        return HQ_OK;
    hqi_lock_take(&pool->lock);
    pool->monitor_running = false;
    hqi_lock_give(&pool->lock);
    return HQI_ERROR(HQ_ERR_NO_MEMORY, "cannot start a thread: %s", uv_strerror(result));
}

hq_status hqi_pool_start(void) {
    HQI_TRY(hqi_check_process());
    uv_mutex_lock(&lifecycle);
    const hq_status status = start_threads();
    uv_mutex_unlock(&lifecycle);
    return status;
}

/* Under lifecycle. One look at a pool that has been told to stop; true once it has. */
static bool try_stop(void) {
    hqi_lock_take(&pool->lock);
    pool->stopping = true;
    for (atomic_uint *sleeper; (sleeper = hqi_pool_rouse());)
        hqi_futex_wake(sleeper);
    const bool monitor_running = pool->monitor_running;
    hqi_lock_give(&pool->lock);
    if (monitor_running) {
        hqi_pool_call_monitor();
        return false;
    }
    join_monitor();
    join_exited_workers(); /* a start may have made a worker and then failed */
    return !workers.first;
}

/* Under lifecycle. Whether a job is queued or under way, as opposed to threads winding down. */
static bool has_work(void) {
    hqi_lock_take(&pool->lock);
    bool busy = !hqi_batch_is_empty(&pool->queue);
    unsigned idle = pool->searching;
    HQI_LIST_EACH (link, &pool->sleepers)
        idle++;
    busy |= pool->threads > idle;
    hqi_lock_give(&pool->lock);
    return busy;
}

bool hqi_pool_stop(uint64_t deadline) {
    const uint64_t started_ns = uv_hrtime();
    /* A job that has just signalled its end needs a moment more, even with a timeout of 0. */
    const uint64_t earliest_give_up = started_ns + 100 * HQI_MILLISECOND;
    for (;;) {
        uv_mutex_lock(&lifecycle);
        const bool stopped = try_stop();
        const bool give_up =
            !stopped && !hqi_time_left(deadline) && !hqi_time_left(earliest_give_up) && has_work();
        if (stopped)
            atomic_store(&hqi_process, HQI_NO_THREADS);
        if (stopped || give_up) {
            hqi_lock_take(&pool->lock);
            pool->stopping = false;
            hqi_lock_give(&pool->lock);
        }
        uv_mutex_unlock(&lifecycle);
        if (stopped || give_up)
            return stopped;
        hqi_nap(hqi_poll_interval(started_ns));
    }
}
