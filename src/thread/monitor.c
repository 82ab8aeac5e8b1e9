#include "thread/monitor.h"

#include "base/deadline.h"
#include "base/lock.h"
#include "thread/thread.h"

static hqi_lock lock;
static bool running;      /* under lock */
static hqi_list arrivals; /* under lock */
static atomic_uint calls; /* futex; changes whenever there is news */

/* False if the patrol is over, and so in no list. */
static bool look(hqi_patrol *patrol) {
    const uint64_t interval_ns = patrol->look(patrol);
    patrol->due_ns = hqi_deadline(interval_ns);
    if (interval_ns > 0)
        return true;
    atomic_store(&patrol->on, false);
    return patrol->is_needed(patrol) && !atomic_exchange(&patrol->on, true);
}

/* Returns when the next look is due. */
static uint64_t look_at_due(hqi_list *patrols) {
    hqi_list remaining = {0};
    uint64_t next_ns = HQ_FOREVER;
    for (hqi_link *link; (link = hqi_list_pop(patrols));) {
        hqi_patrol *patrol = HQI_OWNER(link, hqi_patrol, link);
        if (hqi_time_left(patrol->due_ns) > 0 || look(patrol)) {
            hqi_list_append(&remaining, link);
            next_ns = hqi_min(next_ns, patrol->due_ns);
        }
    }
    *patrols = remaining;
    return next_ns;
}

static void monitor_main(hqi_thread_kind *kind) {
    (void)kind;
    hqi_list patrols = {0};
    for (uint64_t busy_ns = uv_hrtime();;) {
        const unsigned seen = atomic_load(&calls);
        const uint64_t idle_ns = hqi_thread_idle_time(true);
        const bool expired = uv_hrtime() - busy_ns >= idle_ns;
        hqi_lock_take(&lock);
        for (hqi_link *link; (link = hqi_list_pop(&arrivals));)
            hqi_list_append(&patrols, link);
        const bool stays = running = patrols.first || !expired;
        hqi_lock_give(&lock);
        if (!stays)
            return;
        if (patrols.first)
            busy_ns = uv_hrtime();
        const uint64_t next_ns = look_at_due(&patrols);
        hqi_futex_wait(&calls, seen, patrols.first ? hqi_time_left(next_ns) : idle_ns);
    }
}

bool hqi_monitor_start(void) {
    static hqi_thread_kind kind = {"hq-monitor", monitor_main};
    hqi_lock_take(&lock);
    const bool was_running = running;
    running = true;
    hqi_lock_give(&lock);
    if (was_running || hqi_thread_start(&kind))
        return true;
    hqi_lock_take(&lock);
    running = false;
    hqi_lock_give(&lock);
    return false;
}

void hqi_monitor_rouse(void) {
    atomic_fetch_add(&calls, 1);
    hqi_futex_wake(&calls);
}

void hqi_monitor_patrol(hqi_patrol *patrol) {
    if (atomic_load(&patrol->on) || atomic_exchange(&patrol->on, true))
        return;
    hqi_lock_take(&lock);
    hqi_list_append(&arrivals, &patrol->link);
    hqi_lock_give(&lock);
    hqi_monitor_start(); /* if this fails, the patrol waits for the next start */
    hqi_monitor_rouse();
}
