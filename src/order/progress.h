/* A counter that only rises, and those who wait for it to reach some count.
 *
 * The advancer writes `done` and then reads `wake_at`; a waiter writes `wake_at` and then reads
 * `done`. All four are sequentially consistent, so at least one side sees the other and no wake-up
 * is lost. tests/model/progress.pml checks this. */
#pragma once

#include "base/lock.h"
#include "order/waiters.h"
#include "thread/job.h"

typedef struct hqi_progress {
    _Atomic(uint64_t) done;
    _Atomic(uint64_t) wake_at; /* the first waiter's count; UINT64_MAX with none */
    hqi_lock lock;
    hqi_waiters waiters; /* under lock */
} hqi_progress;

/* Work that the thread which fired it does itself, once it holds no lock. Queuing these rather
 * than calling them is what keeps a long chain of joins off the stack. */
typedef struct hqi_follow_up {
    struct hqi_follow_up *next;
    void (*run)(struct hqi_follow_up *follow_up, hqi_wakeups *wakeups);
} hqi_follow_up;

/* What fired waiters have asked for. Starts as all zeroes. */
struct hqi_wakeups {
    hqi_list jobs;
    hqi_follow_up *follow_ups;
};

static inline void hqi_progress_init(hqi_progress *progress) {
    *progress = (hqi_progress){.wake_at = UINT64_MAX};
}

static inline uint64_t hqi_progress_done(const hqi_progress *progress) {
    /* Acquire: whoever sees a count also sees what the work up to it wrote. */
    return atomic_load_explicit(&progress->done, memory_order_acquire);
}

/* For the thread sanitizer. Neighbouring counts have different keys, so that whoever sees one
 * reached does not follow later work that happens to have ended too. */
static inline const void *hqi_progress_key(const hqi_progress *progress, uint64_t count) {
    enum { KEYS = 32 };
    _Static_assert(KEYS <= sizeof *progress, "no key is another object's");
    return (const char *)progress + count % KEYS;
}

/* Fires the waiters whose count has been reached, in order. */
void hqi_progress_fire(hqi_progress *progress, hqi_wakeups *wakeups);

/* One thread at a time. The caller keeps `progress` alive, as with the calls below. */
static inline void hqi_progress_advance(hqi_progress *progress, uint64_t done,
                                        hqi_wakeups *wakeups) {
    hqi_happens_before(hqi_progress_key(progress, done));
    atomic_store(&progress->done, done);
    if (HQI_UNLIKELY(atomic_load(&progress->wake_at) <= done))
        hqi_progress_fire(progress, wakeups);
}

/* Fires the waiter exactly once, here and now if its count has been reached, and never ahead of a
 * waiter with an earlier count. */
void hqi_progress_watch(hqi_progress *progress, hqi_waiter *waiter, hqi_wakeups *wakeups);

/* The same, unless `*limit` is above `count` when looked at under the lock. Then it is false.
 * Whoever raises the limit and then cancels the waiter is sure to stop it in one of the two ways.
 */
bool hqi_progress_watch_below(hqi_progress *progress, hqi_waiter *waiter,
                              const _Atomic(uint64_t) *limit, uint64_t count, hqi_wakeups *wakeups);

/* False if the waiter has fired. Either way nobody touches it afterwards. */
bool hqi_progress_cancel(hqi_progress *progress, hqi_waiter *waiter);

static inline void hqi_wakeups_follow(hqi_wakeups *wakeups, hqi_follow_up *follow_up) {
    follow_up->next = wakeups->follow_ups;
    wakeups->follow_ups = follow_up;
}

/* Does all but hand over the jobs. Call with no lock held. */
void hqi_wakeups_run(hqi_wakeups *wakeups);

/* Does it all. */
void hqi_wakeups_flush(hqi_wakeups *wakeups);
