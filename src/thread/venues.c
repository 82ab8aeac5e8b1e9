#include "thread/venues.h"

#include "base/settings.h"
#include "thread/relief.h"
#include "thread/worker.h"

#include <hq/runtime.h>

#include <pthread.h>

enum { MAX_ISSUERS = 4 };

/* A launch function or a driver call that stays awake this long is taken to wait for the device. */
#define ISSUER_PATIENCE_NS (10 * HQI_MILLISECOND)

static hqi_pool pools[HQI_POOLS];
static hqi_crew crews[HQI_VENUES - HQI_POOLS];

/* Set on one user's thread, the keeper. Idle threads stay only while that lives, since they would
 * otherwise keep a process from ending whose own threads have all called pthread_exit. */
static pthread_key_t keeper;

static hqi_crew *crew_of(hqi_venue venue) {
    return venue < HQI_POOLS ? &pools[venue].crew : &crews[venue - HQI_POOLS];
}

void hqi_dispatch(hqi_list *jobs) {
    while (jobs->first) {
        const hqi_venue venue = hqi_job_at(jobs->first)->venue;
        if (venue < HQI_POOLS) {
            hqi_worker *worker = hqi_this_worker;
            hqi_pool_push(&pools[venue],
                          worker && worker->pool == &pools[venue] ? worker->seat : NULL, jobs);
        } else {
            hqi_crew_push(crew_of(venue), hqi_jobs_pop(jobs));
        }
    }
}

static void rouse_all(void) {
    for (hqi_venue venue = 0; venue != HQI_VENUES; venue++)
        hqi_crew_rouse_all(crew_of(venue));
    hqi_monitor_rouse();
}

static void keeper_ends(void *unused) {
    (void)unused;
    hqi_process_state kept = HQI_THREADS_KEPT;
    if (atomic_compare_exchange_strong(&hqi_process, &kept, HQI_THREADS_UNKEPT))
        rouse_all();
}

static void set_up_pool(hqi_venue venue, const char *name, unsigned size, uint64_t patience_ns) {
    hqi_pool *pool = &pools[venue];
    hqi_pool_init(pool, venue, size, hqi_worker_main);
    hqi_crew_init(&pool->crew, name, size, hqi_dispatch);
    pool->crew.make_do = hqi_pool_make_do;
    pool->patience_ns = patience_ns;
    pool->patrol.look = hqi_relief_look;
    pool->patrol.is_needed = hqi_relief_is_needed;
}

static void set_up(void) {
    const unsigned workers = hq_worker_count();
    hqi_process_watch();
    pthread_key_create(&keeper, keeper_ends);
    set_up_pool(HQI_VENUE_WORKERS, "hq-worker", workers, HQI_SECOND);
    set_up_pool(HQI_VENUE_ISSUERS, "hq-issuer", (unsigned)hqi_min(workers, MAX_ISSUERS),
                ISSUER_PATIENCE_NS);
    set_up_pool(HQI_VENUE_CALLBACKS, "hq-callback", 1, HQI_SECOND);
    hqi_crew_init(crew_of(HQI_VENUE_IO), "hq-io", 1, hqi_dispatch);
    hqi_crew_init(crew_of(HQI_VENUE_SERVICE), "hq-service", 1, hqi_dispatch);
}

static void set_up_once(void) {
    static uv_once_t once = UV_ONCE_INIT;
    uv_once(&once, set_up);
}

/* The first two threads start here, where a failure can still be reported. Later ones are tried
 * again by the monitor. */
hq_status hqi_threads_start(void) {
    HQI_TRY(hqi_check_process());
    if (hqi_thread_is_ours)
        return HQ_OK;
    set_up_once();
    if (!hqi_monitor_start() || !hqi_crew_prepare(crew_of(HQI_VENUE_WORKERS)))
        return HQI_ERROR(HQ_ERR_NO_MEMORY, "cannot start a thread: %s",
                         uv_strerror(hqi_thread_start_error()));
    pthread_setspecific(keeper, &keeper);
    hqi_thread_keep_all();
    return HQ_OK;
}

bool hqi_threads_stop(void) {
    set_up_once();
    if (hqi_threads_have_ended())
        return true;
    atomic_store(&hqi_process, HQI_THREADS_STOPPING);
    rouse_all();
    return false;
}

bool hqi_workers_fill_cores(void) {
    return atomic_load(&hqi_process) == HQI_THREADS_KEPT &&
           hqi_pool_fills_cores(&pools[HQI_VENUE_WORKERS]);
}

bool hqi_threads_at_limit(void) {
    return atomic_load(&pools[HQI_VENUE_WORKERS].blocked) >= HQI_MAX_BLOCKED;
}

unsigned hq_worker_count(void) {
    return hqi_settings()->threads;
}
