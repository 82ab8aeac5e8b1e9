/* A launch function as an operation of its queue. */
#pragma once

#include "queue/queue.h"

/* Of an hqi_work_op on that queue. */
const hqi_op_type *hqi_launch_type(const hq_queue *queue);
