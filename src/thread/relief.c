#include "thread/relief.h"

#include "thread/pool.h"

#include <limits.h>

#define CALM_LOOK_NS (4 * HQI_MILLISECOND)
#define QUICK_LOOK_NS (50 * HQI_MICROSECOND) /* while it keeps finding workers asleep */
#define CALLBACK_PATIENCE_NS HQI_MILLISECOND
#define LANE_PATIENCE_NS HQI_SECOND

/* Where the kernel does not say whether a thread is asleep, only its use of the CPU can. That takes
 * longer than a thread that is ready to run has to wait for a core. */
#define BLIND_SAMPLE_NS (10 * HQI_MILLISECOND)

/* How long `count` has stood still while jobs were waiting for it to move. */
static uint64_t time_still(hqi_standstill *still, unsigned count, bool waiting, uint64_t now_ns) {
    if (!waiting || count != still->count || !still->since_ns)
        *still = (hqi_standstill){count, waiting ? now_ns : 0};
    return waiting ? now_ns - still->since_ns : 0;
}

static bool may_block_one_more(const hqi_pool *pool) {
    return atomic_load(&pool->blocked) < HQI_MAX_BLOCKED || hqi_pool_count(pool, HQI_LANE_AWAITED);
}

static bool take_seat_away(hqi_seat *seat, uint64_t tenure) {
    /* Counted first, since the worker takes it off the count as soon as it notices. */
    atomic_fetch_add(&seat->pool->blocked, 1);
    const bool taken = atomic_compare_exchange_strong(&seat->tenure, &tenure, tenure + 1);
    if (taken)
        hqi_pool_vacate(seat);
    else
        hqi_pool_unblock(seat->pool);
    return taken;
}

/* Replaces a worker that was asleep at this look and the last, and for most of the time between.
 * One look is not enough: a task that computes sleeps too, on a page fault or in malloc. Returns
 * whether another look should follow soon. */
static bool inspect(hqi_seat *seat, uint64_t now_ns) {
    const uint64_t tenure = atomic_load(&seat->tenure);
    const clockid_t clock = atomic_load(&seat->clock);
    if (tenure % 2 == 0)
        return false;
    const hqi_seat_sample last = seat->sample;
    hqi_seat_sample sample = {clock, now_ns, hqi_cpu_time(clock), false};
    const uint64_t between_ns = last.clock == clock ? now_ns - last.time_ns : 0;
    const uint64_t used_ns = sample.cpu_ns - last.cpu_ns;
    bool replace = false;
    if (between_ns == 0 || 2 * used_ns < between_ns) {
        const hqi_thread_state state = hqi_thread_state_of(atomic_load(&seat->thread_id));
        const bool blind = state == HQI_THREAD_UNKNOWN && between_ns > 0;
        if (blind && between_ns < BLIND_SAMPLE_NS)
            return false;
        sample.asleep = state == HQI_THREAD_ASLEEP;
        replace = blind ? 16 * used_ns < between_ns : sample.asleep && last.asleep && between_ns;
    }
    seat->sample = replace ? (hqi_seat_sample){0} : sample;
    return (replace && take_seat_away(seat, tenure)) || sample.asleep;
}

/* A task that polls, as MPI does, looks like one that computes. So one worker is replaced for each
 * stretch in which no step at all has ended. */
static void end_stall(hqi_pool *pool) {
    for (unsigned i = 0; i < pool->size; i++) {
        const uint64_t tenure = atomic_load(&pool->seats[i].tenure);
        if (tenure % 2 == 1 && take_seat_away(&pool->seats[i], tenure))
            return;
    }
}

static unsigned taken_from(const hqi_pool *pool, hqi_lane lane) {
    unsigned taken = 0;
    for (unsigned i = 0; i < pool->size; i++)
        taken += atomic_load(&pool->seats[i].lanes[lane].taken);
    return taken;
}

static uint64_t time_unserved(hqi_pool *pool, hqi_lane lane, uint64_t now_ns) {
    return time_still(&pool->lanes[lane], taken_from(pool, lane), hqi_pool_count(pool, lane) > 0,
                      now_ns);
}

/* Long tasks must not keep a completion from being told. */
static void move_callbacks(hqi_pool *pool) {
    hqi_list jobs = {0};
    for (unsigned i = 0; i < pool->size; i++)
        hqi_seat_take(&pool->seats[i], HQI_LANE_CALLBACK, UINT_MAX, &jobs);
    HQI_LIST_EACH (link, &jobs) {
        hqi_job_at(link)->venue = HQI_VENUE_CALLBACKS;
        hqi_job_at(link)->lane = HQI_LANE_NORMAL;
    }
    pool->crew.dispatch(&jobs);
}

/* Tasks that keep syncing have their seats back at once, and could hold them for good. So the
 * oldest job at each seat joins them when its lane has been passed over for a long time. */
static void age(hqi_pool *pool, hqi_lane lane) {
    pool->lanes[lane].since_ns = 0;
    for (unsigned i = 0; i < pool->size; i++) {
        hqi_list jobs = {0};
        hqi_seat_take(&pool->seats[i], lane, 1, &jobs);
        if (jobs.first) {
            atomic_store(&hqi_job_at(jobs.first)->awaited, true);
            hqi_pool_push(pool, &pool->seats[i], &jobs);
        }
    }
}

static void help_starved_lanes(hqi_pool *pool, bool moved, uint64_t now_ns) {
    if (time_unserved(pool, HQI_LANE_CALLBACK, now_ns) >= CALLBACK_PATIENCE_NS)
        move_callbacks(pool);
    for (hqi_lane lane = HQI_LANE_URGENT; lane != HQI_LANES; lane++) {
        if (time_unserved(pool, lane, now_ns) >= LANE_PATIENCE_NS && moved &&
            !hqi_pool_is_at_limit(pool))
            age(pool, lane);
    }
}

bool hqi_relief_is_needed(hqi_patrol *patrol) {
    const hqi_pool *pool = HQI_OWNER(patrol, hqi_pool, patrol);
    return hqi_pool_has_work(pool) || hqi_pool_count(pool, HQI_LANE_CALLBACK) > 0;
}

uint64_t hqi_relief_look(hqi_patrol *patrol) {
    hqi_pool *pool = HQI_OWNER(patrol, hqi_pool, patrol);
    const uint64_t now_ns = uv_hrtime();
    const bool waiting = hqi_relief_is_needed(patrol);
    unsigned steps = 0;
    for (unsigned i = 0; i < pool->size; i++)
        steps += atomic_load(&pool->seats[i].steps);
    const bool moved = steps != pool->steps.count;
    if (time_still(&pool->steps, steps, waiting, now_ns) >= pool->patience_ns) {
        pool->steps.since_ns = now_ns;
        if (may_block_one_more(pool))
            end_stall(pool);
    }
    help_starved_lanes(pool, moved, now_ns);
    if (!waiting) /* while jobs keep coming, staying on is cheaper than being called again */
        return moved ? CALM_LOOK_NS : 0;

    bool sleepers = false;
    for (unsigned i = 0; i < pool->size && may_block_one_more(pool); i++)
        sleepers |= inspect(&pool->seats[i], now_ns);
    if (sleepers)
        return QUICK_LOOK_NS;
    return hqi_pool_count(pool, HQI_LANE_CALLBACK) > 0 ? CALLBACK_PATIENCE_NS : CALM_LOOK_NS;
}
