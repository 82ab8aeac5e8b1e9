/* A parallel loop as an operation of its queue. */
#include "queue/submit.h"
#include "queue/team.h"
#include "queue/user_code.h"

/* Is followed by the copied arguments. */
typedef struct {
    hqi_sized_op op;
    hqi_range_work work;
} parallel_op;

static hqi_step step_finish(hqi_timeline *timeline, hqi_op *op, hqi_wakeups *wakeups) {
    (void)op;
    (void)wakeups;
    hqi_team_finish(hqi_queue_of(timeline));
    return HQI_STEP_DONE;
}

static hqi_step step_start(hqi_timeline *timeline, hqi_op *op, hqi_wakeups *wakeups) {
    static const hqi_op_type finish = {0, HQI_OP_LIGHT, NULL, step_finish, 0};
    hq_queue *queue = hqi_queue_of(timeline);
    const hqi_range_work *work = &((parallel_op *)op)->work;
    if (hqi_queue_skips(queue, "parallel loop", NULL) || work->count == 0)
        return HQI_STEP_DONE;
    if (hqi_team_lead(queue, work))
        return step_finish(timeline, op, wakeups);
    if (hqi_forked())
        return HQI_STEP_PARKED;
    /* What is left of the step is light, so the thread that ends the last piece can take it. */
    atomic_store(&op->type, &finish);
    return hqi_team_leave(queue) ? HQI_STEP_PARKED : step_finish(timeline, op, wakeups);
}

hq_status hq_queue_parallel(hq_queue *queue, hq_range_fn fn, const void *args, size_t args_size,
                            size_t count, size_t grain) {
    static const hqi_op_type type = {0, HQI_OP_COMPUTE, "has run a parallel loop", step_start, 0};
    HQI_REQUIRE(queue);
    HQI_REQUIRE(fn);
    HQI_TRY(hqi_args_check(args, args_size));
    HQI_TRY(hqi_check_process());
    HQI_TRY(hqi_team_prepare(queue));
    const hqi_work work = {.type = &type,
                           .size = sizeof(parallel_op) + hqi_args_room(args_size),
                           .name = "parallel loop"};
    hqi_submission submission;
    HQI_TRY(hqi_submit_begin(queue, &submission, work));
    parallel_op *op = (parallel_op *)hqi_timeline_slot(&queue->timeline);
    op->op.size = work.size;
    op->work = (hqi_range_work){fn, hqi_args_copy((char *)(op + 1), args, args_size), count, grain};
    if (!queue->blocking)
        hqi_team_expect_loop(queue);
    return hqi_submit_commit(queue, &submission);
}
