/* HQ_QUEUE_NEVER_BLOCK: whether a call would have to stay. All under the writers' lock, so that the
 * answer holds for what is then appended. */
#pragma once

#include "queue/queue.h"

static inline bool hqi_queue_refuses_to_stay(const hq_queue *queue) {
    return HQI_UNLIKELY(queue->never_blocks) && atomic_load(&queue->shared);
}

/* HQ_ERR_WOULD_BLOCK, "because ...". */
hq_status hqi_would_block(hq_queue *queue, const char *because);

/* The rest give that error or HQ_OK, and are for a queue that refuses to stay. */

/* For anything that is appended. `records` says that it includes a mark. */
hq_status hqi_never_block_check(hq_queue *queue, bool records);

hq_status hqi_never_block_check_wait(hq_queue *queue, hqi_point point, bool inherits);

/* For a barrier, with `other` locked too. */
hq_status hqi_never_block_check_partner(hq_queue *queue, hq_queue *other);
