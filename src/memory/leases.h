/* The marks that a buffer has to outlive: the latest one on each stream.
 *
 * They form a tree in which the bits of a stream's hashed address lead to its lease. So a use costs
 * O(log n) with n streams, and needs no memory beyond the lease that lies in its mark. */
#pragma once

#include "stream/mark.h"

/* Returns the lease that is no longer needed: this one, an earlier one of its stream, or NULL. */
hqi_lease *hqi_leases_add(hqi_lease **root, hqi_lease *lease);

/* Removes the root, which must exist, and returns it. */
hqi_lease *hqi_leases_pop(hqi_lease **root);
