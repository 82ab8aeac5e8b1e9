/* An orphan is a released queue whose work has ended with a failure that no call has returned. */
#pragma once

#include "queue/queue.h"

/* Takes a released queue off its device's list, and with it the reference to its last span.
 * `failure` is how its work ended. */
void hqi_queue_leave_device(hq_queue *queue, hqi_failure *failure);

/* Delivers one failure that an orphan has left behind, if there is any. */
hq_status hqi_orphans_deliver(hq_device *device);

/* Under the device's queues_lock. The borrowed failure that a barrier has to pass on, or NULL. */
hqi_failure *hqi_orphans_unpassed(const hq_device *device);

/* Under that lock. A barrier has done so. */
void hqi_orphans_note_barrier(hq_device *device);

/* Whether a barrier has to pass on this failure of a released queue. */
static inline bool hqi_orphan_is_unpassed(const hq_queue *queue, const hqi_failure *failure) {
    return failure && !queue->failure_passed_on && !atomic_load(&failure->delivered);
}

void hqi_orphans_clear(hq_device *device);
