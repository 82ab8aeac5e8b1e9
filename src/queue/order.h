/* Ordering one queue: wait, query, sync, recover and sharing its stream. */
#pragma once

#include "queue/wait.h"

hq_status hqi_queue_wait(hq_queue *queue, hqi_point point, hqi_wait_kind kind);

/* Under the writers' lock. Reserves and appends a recover, if need be beyond the queue's limit. */
hq_status hqi_queue_append_recover(hq_queue *queue, bool beyond_limit);
