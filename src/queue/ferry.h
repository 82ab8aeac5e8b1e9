/* Carries moves from one device to another, one at a time, on streams that belong to no queue.
 * Either side may be the host. All of it blocks. */
#pragma once

#include "queue/move.h"

/* Starts as all zeroes, and makes each member when it first needs it. */
typedef struct hqi_ferry {
    hqi_stream *near; /* of the source's device, or with a source on the host, the destination's */
    hqi_stream *far;  /* of the destination's device, for a staged copy */
    hq_buffer *staging; /* two pieces: one fills while the other empties */
    hq_buffer *bounce;  /* one piece, where the far side cannot take the staging as pinned */
} hqi_ferry;

/* Every move must have the same two sides. Afterwards no driver touches the move's memory. */
hq_status hqi_ferry_carry(hqi_ferry *ferry, const hqi_move *move);

/* Frees the members, and leaves all zeroes. */
void hqi_ferry_clear(hqi_ferry *ferry);
