/* A parallel loop as an operation of its queue. */
#pragma once

#include "queue/queue.h"

/* Of an hqi_work_op. */
extern const hqi_op_type hqi_parallel_type;
