/* Operations that record, or wait for, a native event that is none of hq's marks. */
#pragma once

#include "queue/queue.h"

typedef struct hqi_native_event_op {
    hqi_op op;
    void *event; /* borrowed */
} hqi_native_event_op;

extern const hqi_op_type hqi_native_record_type;
extern const hqi_op_type hqi_native_wait_type;

/* Under the writers' lock, with room reserved. */
static inline void hqi_native_event_write(hq_queue *queue, void *event) {
    ((hqi_native_event_op *)hqi_timeline_slot(&queue->timeline))->event = event;
}
