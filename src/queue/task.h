/* Host tasks, as other kinds of work share them. */
#pragma once

#include "queue/queue.h"

hq_status hqi_task_check(const hq_task *task);

/* For a step: runs the task, or skips it after a failure, and then cleans up. */
void hqi_task_run(hq_queue *queue, const hq_task *task);

/* Of an hqi_work_op. */
extern const hqi_op_type hqi_task_type;
