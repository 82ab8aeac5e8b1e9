#include "queue/parallel.h"

#include "queue/team.h"
#include "queue/user_code.h"

static hqi_step step_finish(hqi_timeline *timeline, hqi_op *op, hqi_wakeups *wakeups) {
    (void)wakeups;
    hq_queue *queue = hqi_queue_of(timeline);
    const hqi_work_op *self = (hqi_work_op *)op;
    hqi_work_hide(queue, self->name);
    hqi_team_finish(queue);
    return hqi_work_end(self);
}

static hqi_step step_start(hqi_timeline *timeline, hqi_op *op, hqi_wakeups *wakeups) {
    static const hqi_op_type finish = {0, HQI_OP_LIGHT, NULL, step_finish, 0};
    hq_queue *queue = hqi_queue_of(timeline);
    const hqi_work_op *self = (hqi_work_op *)op;
    if (hqi_queue_skips(queue, "parallel loop", self->name) || self->count == 0)
        return hqi_work_end(self);
    hqi_work_show(queue, self->name);
    if (hqi_team_lead(queue, &(hqi_range_work){self->fn.range, self->arg, self->count, self->grain,
                                               self->name}))
        return step_finish(timeline, op, wakeups);
    if (hqi_forked())
        return HQI_STEP_PARKED;
    /* What is left of the step is light, so the thread that ends the last piece can take it. That
     * has just run the user's code, and so may run the cleanup too. */
    atomic_store(&op->type, &finish);
    return hqi_team_leave(queue) ? HQI_STEP_PARKED : step_finish(timeline, op, wakeups);
}

const hqi_op_type hqi_parallel_type = {0, HQI_OP_COMPUTE, "has run a parallel loop", step_start, 0};
