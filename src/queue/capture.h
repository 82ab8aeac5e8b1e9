/* Work for a shared queue whose stream the user is capturing into a graph.
 *
 * It takes its turn on the timeline like any other, but nothing runs, so it has no marks, leases,
 * trace or checks. A call comes here once the ordinary path has refused it with HQ_ERR_STATE, and
 * so work outside a capture pays nothing. If no capture was the cause, that refusal stands. */
#pragma once

#include "memory/buffer.h"
#include "queue/queue.h"

/* As hqi_submit_begin and hqi_submit_commit. Commit gives the queue's failure, since the graph
 * would lack the work. */
hq_status hqi_capture_begin(hq_queue *queue, const hqi_op_type *type, size_t size, const char *name,
                            const hqi_use *uses, size_t use_count);
hq_status hqi_capture_commit(hq_queue *queue, const hqi_op_type *type, size_t size);

/* Gives an owned point. */
hq_status hqi_capture_record(hq_queue *queue, hqi_point *point);

/* Also for any queue's wait for a captured recording, which is not tried the ordinary way. */
hq_status hqi_capture_wait(hq_queue *queue, hqi_point point);
