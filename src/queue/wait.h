/* A wait as an operation of its queue. Both functions are for the writers, under their lock. */
#pragma once

#include "queue/append.h"

/* Any of these bits. */
typedef enum hqi_wait_kind {
    HQI_WAIT_PLAIN = 0,
    HQI_WAIT_POLL_HARD = 1,           /* for a busy-wait event */
    HQI_WAIT_ONLY_FOR_END = 2,        /* does not inherit the point's failure */
    HQI_WAIT_KINDS = 4,               /* of the bits above, which the operation remembers */
    HQI_WAIT_ON_HOST = HQI_WAIT_KINDS /* even if the vendor could do it */
} hqi_wait_kind;

/* Whether a wait for `point` would change nothing. */
bool hqi_queue_can_drop_wait(hq_queue *queue, hqi_point point);

/* Holds later operations back until `point`, which it retains, is complete. */
void hqi_queue_append_wait(hq_queue *queue, hqi_point point, hqi_wait_kind kind);

/* Tells the checker that the user's wait has found no recording. */
static inline void hqi_queue_note_empty_wait(const hq_queue *queue, hqi_point point) {
    if (!point.source && queue->timeline.strand)
        hqi_strand_wait_in_vain(queue->timeline.strand, queue->timeline.given);
}
