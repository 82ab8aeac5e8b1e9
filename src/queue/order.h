/* Ordering one queue: wait, query, sync, recover and sharing its stream. */
#pragma once

#include "queue/wait.h"

hq_status hqi_queue_wait(hq_queue *queue, hqi_point point, hqi_wait_kind kind);
