#include "thread/pick.h"

#include <limits.h>

enum { MAX_STOLEN = 32, LONG_LINE = 8, TINY_JOB_NS = 500 };

/* After this many jobs in a row from a lane, a lower lane has one turn. A turn for other work in
 * the midst of a fork and join would cost a thread each time, so the monitor sees to those. */
static const unsigned max_streak[HQI_LANE_NORMAL] = {
    [HQI_LANE_AWAITED] = UINT_MAX, [HQI_LANE_CALLBACK] = 64, [HQI_LANE_URGENT] = 8};

/* Whether the seat's own worker gets through its jobs faster than they could move to another core.
 * Only a long line is worth the time that it takes to tell. */
static bool is_brisk(const hqi_seat *seat, unsigned count) {
    if (count < LONG_LINE)
        return false;
    const atomic_uint *taken = &seat->lanes[HQI_LANE_NORMAL].taken;
    const unsigned before = atomic_load(taken);
    const uint64_t started_ns = uv_hrtime();
    uint64_t watched_ns = 0;
    while ((watched_ns = uv_hrtime() - started_ns) < 4 * TINY_JOB_NS)
        hqi_pause();
    return (uint64_t)(atomic_load(taken) - before) * TINY_JOB_NS >= watched_ns;
}

/* Takes half of what the next seat with jobs has more than this one, and at least one. */
static hqi_list steal(hqi_picker *picker, hqi_seat *own) {
    const hqi_pool *pool = own->pool;
    const unsigned have = hqi_seat_count(own, HQI_LANE_NORMAL);
    hqi_list jobs = {0};
    for (unsigned tries = 0; tries < pool->size && !jobs.first; tries++) {
        picker->victim = picker->victim + 1 < pool->size ? picker->victim + 1 : 0;
        hqi_seat *victim = &pool->seats[picker->victim];
        const unsigned count = victim == own ? 0 : hqi_seat_count(victim, HQI_LANE_NORMAL);
        const unsigned share = count > have ? (count - have + 1) / 2 : 1;
        if (is_brisk(victim, count))
            picker->left_some = true;
        else if (count > 0)
            hqi_seat_take(victim, HQI_LANE_NORMAL, (unsigned)hqi_min(share, MAX_STOLEN), &jobs);
    }
    return jobs;
}

void hqi_pick_balance(hqi_picker *picker, hqi_seat *own) {
    hqi_list jobs = steal(picker, own);
    if (jobs.first)
        hqi_pool_push(own->pool, own, &jobs);
}

static hqi_job *pick_normal(hqi_picker *picker, hqi_seat *own) {
    hqi_job *job = hqi_seat_pop(own, HQI_LANE_NORMAL);
    if (job)
        return job;
    hqi_list jobs = steal(picker, own);
    job = hqi_jobs_pop(&jobs);
    if (jobs.first) /* they were out of sight for a moment, so this has to notify again */
        hqi_pool_push(own->pool, own, &jobs);
    return job;
}

static hqi_job *pick_anywhere(hqi_seat *own, hqi_lane lane) {
    const hqi_pool *pool = own->pool;
    hqi_job *job = hqi_seat_pop(own, lane);
    for (unsigned i = 0; !job && i < pool->size; i++)
        job = hqi_seat_pop(&pool->seats[i], lane);
    return job;
}

/* From this lane or a lower one. */
static hqi_job *pick_from(hqi_picker *picker, hqi_seat *own, hqi_lane lane) {
    for (; lane != HQI_LANE_NORMAL; lane++) {
        hqi_job *job = NULL;
        if (hqi_pool_count(own->pool, lane) == 0) {
            picker->streaks[lane] = 0;
            continue;
        }
        if (picker->streaks[lane]++ == max_streak[lane]) {
            picker->streaks[lane] = 0;
            job = pick_from(picker, own, lane + 1);
        }
        if (job || (job = pick_anywhere(own, lane)))
            return job;
    }
    return pick_normal(picker, own);
}

hqi_job *hqi_pick(hqi_picker *picker, hqi_seat *own) {
    picker->left_some = false;
    if (hqi_pool_is_at_limit(own->pool))
        return pick_anywhere(own, HQI_LANE_AWAITED);
    if (hqi_pool_has_priority_jobs(own->pool))
        return pick_from(picker, own, HQI_LANE_AWAITED);
    picker->streaks[HQI_LANE_CALLBACK] = picker->streaks[HQI_LANE_URGENT] = 0;
    return pick_normal(picker, own);
}
