/* Who waits for a count, ordered by that count and then by arrival.
 *
 * A pairing heap. Waiters nearly always arrive in order; each is then hung below the one before,
 * which makes the heap a list and every operation constant time. Any other order costs O(log n). */
#pragma once

#include "base/util.h"

typedef struct hqi_waiter hqi_waiter;
typedef struct hqi_wakeups hqi_wakeups;

/* Runs under the lock of what was awaited: it may only note in `wakeups` what is to happen. */
typedef void (*hqi_fire_fn)(hqi_waiter *waiter, hqi_wakeups *wakeups);

struct hqi_waiter {
    hqi_fire_fn fire;
    uint64_t count;
    uint64_t ticket; /* 0 while in no heap */
    hqi_waiter *child;
    hqi_waiter *sibling;
    hqi_waiter *before; /* the parent of a first child, else the previous sibling */
};

typedef struct hqi_waiters {
    hqi_waiter *first;
    hqi_waiter *newest; /* NULL once it has left */
    uint64_t tickets;
} hqi_waiters;

void hqi_waiters_insert(hqi_waiters *waiters, hqi_waiter *waiter);
void hqi_waiters_remove(hqi_waiters *waiters, hqi_waiter *waiter);
