#include "order/await.h"

#include "base/deadline.h"
#include "base/spin.h"
#include "thread/pool.h"

#include <stdlib.h>

enum { FEW_POINTS = 8, MAX_BACKOFF = 32 };

typedef struct {
    hqi_waiter waiter;
    atomic_uint *word;
} sleeper;

static size_t first_complete(const hqi_point *points, size_t count) {
    size_t index = 0;
    while (index < count && !hqi_point_poll(points[index]))
        index++;
    return index;
}

/* Every look at `done` takes its cache line from the worker, so look rarely while it is far off. */
static void back_off(hqi_point point) {
    const uint64_t done = hqi_progress_done(point.source->progress);
    for (uint64_t i = 1; i < MAX_BACKOFF && done + i < point.count; i++)
        hqi_pause();
}

static size_t poll_until(const hqi_point *points, size_t count, bool briefly, uint64_t deadline) {
    /* A vendor's query costs far more than a pause, so rounds are no measure of time then. */
    const bool slow_polls = count > 1 || points[0].source->type->poll;
    const uint64_t until =
        briefly && slow_polls ? hqi_min(deadline, hqi_deadline(HQI_BRIEF_SPIN_NS)) : deadline;
    hqi_spin spin = {0};
    for (;;) {
        if (slow_polls)
            hqi_spin_yield(&spin);
        else
            hqi_spin_once(&spin);
        const size_t index = first_complete(points, count);
        if (index < count || hqi_time_left(until) == 0 ||
            (briefly && spin.elapsed_ns >= HQI_BRIEF_SPIN_NS))
            return index;
        if (!slow_polls && spin.elapsed_ns == 0)
            back_off(points[0]);
    }
}

static void wake(hqi_waiter *waiter, hqi_wakeups *wakeups) {
    hqi_wakeups_signal(wakeups, HQI_OWNER(waiter, sleeper, waiter)->word);
}

void hqi_await_signal(atomic_uint *word, uint64_t deadline) {
    if (atomic_load(word) == HQI_SIGNAL_GIVEN)
        return;
    hqi_pool_block();
    unsigned state = HQI_SIGNAL_NONE;
    atomic_compare_exchange_strong(word, &state, HQI_SIGNAL_ASLEEP);
    for (uint64_t left; atomic_load(word) == HQI_SIGNAL_ASLEEP && (left = hqi_time_left(deadline));)
        hqi_futex_wait(word, HQI_SIGNAL_ASLEEP, left);
    hqi_pool_unblock();
}

static hq_status sleep_until(const hqi_point *points, size_t count, uint64_t deadline) {
    sleeper few[FEW_POINTS];
    sleeper *sleepers = count <= FEW_POINTS ? few : calloc(count, sizeof *sleepers);
    if (!sleepers)
        return HQI_OUT_OF_MEMORY("a wait on many events");
    atomic_uint word = HQI_SIGNAL_NONE;
    hqi_wakeups wakeups = {0};
    for (size_t i = 0; i < count; i++) {
        sleepers[i] = (sleeper){.waiter.fire = wake, .word = &word};
        hqi_point_watch(points[i], &sleepers[i].waiter, &wakeups);
    }
    hqi_wakeups_flush(&wakeups);
    hqi_await_signal(&word, deadline);
    for (size_t i = 0; i < count; i++)
        hqi_progress_cancel(points[i].source->progress, &sleepers[i].waiter);
    if (sleepers != few)
        free(sleepers);
    return HQ_OK;
}

hq_status hqi_await_any(const hqi_point *points, size_t count, hqi_await_mode mode,
                        uint64_t deadline, size_t *index) {
    *index = first_complete(points, count);
    if (*index < count || hqi_time_left(deadline) == 0)
        return HQ_OK;
    /* A runtime's own sleep needs no watcher, and no spin takes a core from its kernels. */
    hqi_source *source = points[0].source;
    if (source->type->block && mode == HQI_AWAIT_SLEEP && count == 1 && deadline == HQ_FOREVER) {
        source->type->block(source);
        if (hqi_point_is_complete(points[0])) {
            *index = 0;
            return HQ_OK;
        }
    }
    /* A worker does not spin on its seat while the work that it awaits may be queued for it. */
    if (!hqi_pool_has_jobs() || !hqi_pool_owns_this_thread())
        *index = poll_until(points, count, true, deadline);
    if (*index < count || hqi_time_left(deadline) == 0)
        return HQ_OK;
    if (mode == HQI_AWAIT_BUSY) {
        hqi_pool_block();
        *index = poll_until(points, count, false, deadline);
        hqi_pool_unblock();
        return HQ_OK;
    }
    HQI_TRY(sleep_until(points, count, deadline));
    *index = first_complete(points, count);
    return HQ_OK;
}
