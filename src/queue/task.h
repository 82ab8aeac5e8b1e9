/* What the loop bridge shares with tasks that run on workers. */
#pragma once

#include "queue/queue.h"

hq_status hqi_task_check(const hq_task *task);

/* For a step: runs the task, or skips it after a failure, and then cleans up. */
void hqi_task_run(hq_queue *queue, const hq_task *task);
