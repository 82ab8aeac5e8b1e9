/* A wait as an operation of its queue. All but the last part is for the writers, under their lock.
 */
#pragma once

#include "queue/append.h"

/* Any of these bits. */
typedef enum hqi_wait_kind {
    HQI_WAIT_PLAIN = 0,
    HQI_WAIT_POLL_HARD = 1,           /* for a busy-wait event */
    HQI_WAIT_ONLY_FOR_END = 2,        /* does not inherit the point's failure */
    HQI_WAIT_UNTIL_CANCEL = 4,        /* the user's own, which a cancel gives up */
    HQI_WAIT_KINDS = 8,               /* of the bits above, which the operation remembers */
    HQI_WAIT_ON_HOST = HQI_WAIT_KINDS /* even if the vendor could do it */
} hqi_wait_kind;

/* Whether a wait for `point` would change nothing. */
bool hqi_queue_can_drop_wait(hq_queue *queue, hqi_point point);

/* Holds later operations back until `point`, which it retains, is complete. */
void hqi_queue_append_wait(hq_queue *queue, hqi_point point, hqi_wait_kind kind);

/* --- The user's wait for a recording --- */

/* What that comes to on one device. A join whose inputs can all be awaited natively is taken apart.
 */
typedef struct hqi_wait_plan {
    hqi_point whole;  /* borrowed */
    hqi_points parts; /* empty unless it is taken apart; its joins are there for the checker */
} hqi_wait_plan;

/* These three with no lock held. */
void hqi_wait_plan_take_apart(hqi_wait_plan *plan, const hq_device *device);

static inline hqi_wait_plan hqi_wait_plan_make(const hq_device *device, hqi_point point) {
    hqi_wait_plan plan = {.whole = point};
    if (!device->is_cpu)
        hqi_wait_plan_take_apart(&plan, device);
    return plan;
}

static inline void hqi_wait_plan_clear(hqi_wait_plan *plan) {
    if (plan->parts.items)
        hqi_points_clear(&plan->parts);
}

/* Whether the whole wait would change nothing. Tells the checker if it has found no recording. */
static inline bool hqi_queue_can_drop_plan(hq_queue *queue, const hqi_wait_plan *plan) {
    if (!plan->whole.source && queue->timeline.strand)
        hqi_strand_wait_in_vain(queue->timeline.strand, queue->timeline.given);
    return hqi_queue_can_drop_wait(queue, plan->whole);
}

/* Otherwise: refuses it or makes room for it, and appends it. */
hq_status hqi_queue_reserve_plan(hq_queue *queue, const hqi_wait_plan *plan);
void hqi_queue_append_plan(hq_queue *queue, const hqi_wait_plan *plan, hqi_wait_kind kind);
