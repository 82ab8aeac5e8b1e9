/* A lease is a point at which one queue's use of a buffer ends. A set has the latest of each queue.
 *
 * It is a tree in which the bits of a queue's hashed address lead to its lease, so a use costs
 * O(log n) with n queues. NULL is the empty set. */
#pragma once

#include "order/timeline.h"

typedef struct hqi_lease {
    struct hqi_lease *children[2];
    hqi_point end;          /* owned */
    const hqi_source *span; /* in which the use was given; `end` keeps it alive */
} hqi_lease;

static inline const hqi_timeline *hqi_lease_timeline(const hqi_lease *lease) {
    return hqi_span_timeline(lease->span);
}

hqi_lease *hqi_leases_find(hqi_lease *root, const hqi_timeline *timeline);

/* Returns the lease that is no longer needed: this one, an earlier one of its queue, or NULL. */
hqi_lease *hqi_leases_add(hqi_lease **root, hqi_lease *lease);

/* Removes the root, which must exist, and returns it. */
hqi_lease *hqi_leases_pop(hqi_lease **root);

/* Removes and returns the first lease on the way to that queue's that has ended; else NULL. */
hqi_lease *hqi_leases_pop_ended(hqi_lease **root, const hqi_timeline *timeline);

/* Calls `visit` on each until it returns false, and returns that lease; else NULL. */
const hqi_lease *hqi_leases_visit(const hqi_lease *root,
                                  bool (*visit)(const hqi_lease *lease, void *arg), void *arg);

/* Releasing a point may call the vendor. So under a lock, leases go onto a pile, which starts as
 * NULL, and that is freed afterwards. The first accepts NULL. */
void hqi_lease_drop(hqi_lease *lease, hqi_lease **pile);
void hqi_leases_drop(hqi_lease **root, hqi_lease **pile);
void hqi_leases_free(hqi_lease *pile);
