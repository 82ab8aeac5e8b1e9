/* A task on the loop: when its turn comes, the loop's thread drives the queue for one step. */
#include "loop/loop.h"

#include "queue/shared.h"
#include "queue/submit.h"
#include "queue/task.h"
#include "queue/user_code.h"

#include <stdlib.h>
#include <string.h>

typedef struct {
    hqi_loop_item item;
    hqi_turn turn;
    hqi_timeline *timeline;
    bool arrived;   /* under the loop's lock: the turn has come */
    bool cancelled; /* likewise: cleaned up, so that a worker may take the step */
    hq_task task;
    _Alignas(HQI_ARGS_ALIGNMENT) char args[];
} loop_task;

typedef struct {
    hqi_op op;
    loop_task *task; /* owned */
} loop_task_op;

static hqi_step step(hqi_timeline *timeline, hqi_op *op, hqi_wakeups *wakeups) {
    (void)wakeups;
    loop_task *self = ((loop_task_op *)op)->task;
    hqi_happens_after(self);
    if (self->cancelled)
        hqi_timeline_fail_with(timeline, HQ_ERR_CANCELLED, 0, "a loop task was cancelled",
                               "its loop was detached");
    else
        hqi_task_run(hqi_queue_of(timeline), &self->task);
    hqi_loop_release(self->item.loop);
    free(self);
    return HQI_STEP_DONE;
}

static void arrive(hqi_turn *turn, hqi_wakeups *wakeups) {
    loop_task *self = HQI_OWNER(turn, loop_task, turn);
    hq_loop *loop = self->item.loop;
    hqi_lock_take(&loop->lock);
    self->arrived = true;
    if (self->cancelled)
        hqi_jobs_add(&wakeups->jobs, &self->timeline->job);
    else
        hqi_loop_make_ready(&self->item, wakeups);
    hqi_lock_give(&loop->lock);
}

static void deliver(hqi_loop_item *item) {
    loop_task *self = HQI_OWNER(item, loop_task, item);
    hqi_timeline_drop_claim(self->timeline, &self->turn);
    hqi_timeline_drive(self->timeline, self->turn.count, HQI_OP_HOST);
}

static void cancel(hqi_loop_item *item) {
    loop_task *self = HQI_OWNER(item, loop_task, item);
    hq_loop *loop = item->loop;
    hqi_timeline *timeline = self->timeline;
    hqi_happens_after(self);
    if (self->task.cleanup)
        self->task.cleanup(self->task.arg);
    hqi_happens_before(self);
    hqi_timeline_drop_claim(timeline, &self->turn);
    hqi_lock_take(&loop->lock);
    self->cancelled = true;
    const bool owner = self->arrived;
    hqi_lock_give(&loop->lock);
    if (owner)
        hqi_dispatch_job(&timeline->job);
}

static void withdraw(hq_loop *loop, loop_task *self) {
    hqi_wakeups wakeups = {0};
    hqi_lock_take(&loop->lock);
    hqi_list_remove(&loop->waiting, &self->item.link);
    loop->pending--;
    hqi_loop_recount(loop, &wakeups);
    hqi_lock_give(&loop->lock);
    hqi_wakeups_run(&wakeups);
}

/* The item has to be waiting before its turn can come. Until the queue has taken or refused it,
 * this thread is a visitor, so that a detach does not cancel it. */
static hq_status enqueue(hq_loop *loop, hq_queue *queue, loop_task *self) {
    static const hqi_op_type type = {sizeof(loop_task_op), HQI_OP_HOST, "has run a loop task", step,
                                     0};
    HQI_TRY(hqi_loop_lock(loop));
    atomic_fetch_add(&loop->visitors, 1);
    hqi_list_append(&loop->waiting, &self->item.link);
    hqi_loop_unlock_with_one_more(loop);

    const hqi_work work = {
        .type = &type, .size = sizeof(loop_task_op), .name = "loop task", .turn = &self->turn};
    hqi_submission submission;
    const hq_status status = hqi_submit_begin(queue, &submission, work);
    if (status == HQ_OK)
        hqi_refs_add(&loop->refs, 1);
    else
        withdraw(loop, self);
    atomic_fetch_sub(&loop->visitors, 1); /* whoever takes the item needs the queue's lock first */
    HQI_TRY(status);
    ((loop_task_op *)hqi_timeline_slot(&queue->timeline))->task = self;
    return hqi_submit_commit(queue, &submission);
}

hq_status hq_loop_submit(hq_loop *loop, hq_queue *queue, const hq_task *task) {
    static const hqi_loop_item_type item_type = {deliver, cancel};
    HQI_REQUIRE(loop);
    HQI_REQUIRE(queue);
    HQI_TRY(hqi_task_check(task));
    HQI_TRY(hqi_check_process());
    if (atomic_load(&queue->shared) && loop->thread_id == hqi_thread_id())
        return hqi_shared_refuse_to_stay(queue);
    loop_task *self = malloc(sizeof *self + task->arg_size);
    if (!self)
        return HQI_OUT_OF_MEMORY("a loop task");
    *self = (loop_task){.item = {.type = &item_type, .loop = loop},
                        .turn = {.begin = arrive,
                                 .activity = "has waited for its loop to run a loop task",
                                 .thread_id = loop->thread_id},
                        .timeline = &queue->timeline,
                        .task = *task};
    if (task->arg_size)
        self->task.arg = memcpy(self->args, task->arg, task->arg_size);
    hqi_happens_before(self);
    const hq_status status = enqueue(loop, queue, self);
    if (status != HQ_OK)
        free(self);
    return status;
}
