/* What has to be found out before work is given to a shared queue. It takes vendor calls and other
 * queues' locks, so all of this is called with no lock held. */
#pragma once

#include "queue/queue.h"

/* The queue has just become shared. */
void hqi_shared_count(hq_queue *queue);

/* Just before its last release: its stream is asked about for the last time. */
void hqi_shared_release(hq_queue *queue);

/* Refuses a shared queue whose stream can take no work now. */
hq_status hqi_shared_check(hq_queue *queue);

/* The same for a caller with no handle. A released queue's stream may be gone, and is not asked. */
hq_status hqi_shared_check_unless_released(hq_queue *queue);

/* Also refuses a call that would have to stay for this very thread, either behind the queue's own
 * work or behind `awaited`. */
hq_status hqi_shared_admit(hq_queue *queue, hqi_point awaited);

/* The error of such a call. */
hq_status hqi_shared_refuse_to_stay(hq_queue *queue);

/* A query of a shared stream needs a record of its own, and a fresh record is never complete at
 * once. So this looks for other signs of work first. HQ_NOT_READY if there are any; otherwise
 * `grace_ns` says how long that record may take. It stays as it is for a queue that is not shared.
 */
hq_status hqi_shared_probe(hq_queue *queue, uint64_t *grace_ns);

/* What a device-wide call is going to do to each queue. */
typedef enum hqi_fanout_kind {
    HQI_FANOUT_RECORD,
    HQI_FANOUT_POLL, /* records, after a probe */
    HQI_FANOUT_WAIT,
    HQI_FANOUT_BARRIER
} hqi_fanout_kind;

/* The same checks for all the shared queues of a device. `awaited` is for a wait, and `grace_ns`
 * for a poll. */
hq_status hqi_shared_vet_device(hq_device *device, hqi_fanout_kind kind, hqi_point awaited,
                                uint64_t *grace_ns);
