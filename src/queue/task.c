/* Host tasks. */
#include "queue/task.h"

#include "queue/submit.h"
#include "queue/user_code.h"
#include "trace/trace.h"

/* Three sizes of task, since a backlog's memory, and the cache traffic, go with the size. */
typedef struct {
    hqi_op op;
    hq_task_fn run;
    void *arg;
} call_op;

_Static_assert(sizeof(call_op) <= 24, "the commonest operation stays small");

typedef struct {
    call_op call;
    void (*cleanup)(void *arg);
    const char *name;
} task_op;

/* Is followed by the copied arguments. */
typedef struct {
    hqi_sized_op op;
    hq_task task;
} copying_task_op;

static const char running_task[] = "has run a task";

static void call(hq_queue *queue, hq_task_fn run, void *arg, const char *name) {
    const int code = run(arg);
    if (code != 0)
        hqi_user_fail(queue, "task", name, code);
}

static void call_with_extras(hq_queue *queue, const hq_task *task) {
    const uint64_t started_ns = hqi_queue_trace_start();
    hqi_scope scope;
    if (!queue->stream) {
        call(queue, task->run, task->arg, task->name);
    } else if (hqi_queue_enter_device(queue, &scope)) {
        call(queue, task->run, task->arg, task->name);
        hqi_scope_leave(&scope);
    }
    hqi_queue_trace_end(queue, started_ns, task->name ? task->name : "task");
}

void hqi_task_run(hq_queue *queue, const hq_task *task) {
    if (!hqi_queue_skips(queue, "task", task->name)) {
        hqi_work_show(queue, task->name);
        call_with_extras(queue, task);
        hqi_work_hide(queue, task->name); /* before the cleanup, which may free the name */
    }
    if (task->cleanup && !hqi_exiting() && !hqi_forked())
        task->cleanup(task->arg);
}

static hqi_step step_call(hqi_timeline *timeline, hqi_op *op, hqi_wakeups *wakeups) {
    (void)wakeups;
    hq_queue *queue = hqi_queue_of(timeline);
    const call_op *self = (call_op *)op;
    if (HQI_UNLIKELY(queue->stream || hqi_tracing()))
        hqi_task_run(queue, &(hq_task){.run = self->run, .arg = self->arg});
    else if (!hqi_queue_skips(queue, "task", NULL))
        call(queue, self->run, self->arg, NULL);
    return HQI_STEP_DONE;
}

static hqi_step step_task(hqi_timeline *timeline, hqi_op *op, hqi_wakeups *wakeups) {
    (void)wakeups;
    const task_op *self = (task_op *)op;
    hqi_task_run(hqi_queue_of(timeline),
                 &(hq_task){self->call.run, self->call.arg, 0, self->cleanup, self->name});
    return HQI_STEP_DONE;
}

static hqi_step step_copying_task(hqi_timeline *timeline, hqi_op *op, hqi_wakeups *wakeups) {
    (void)wakeups;
    hqi_task_run(hqi_queue_of(timeline), &((copying_task_op *)op)->task);
    return HQI_STEP_DONE;
}

static hqi_step step_work(hqi_timeline *timeline, hqi_op *op, hqi_wakeups *wakeups) {
    (void)wakeups;
    const hqi_work_op *self = (hqi_work_op *)op;
    hqi_task_run(hqi_queue_of(timeline),
                 &(hq_task){.run = self->fn.task, .arg = self->arg, .name = self->name});
    return hqi_work_end(self);
}

const hqi_op_type hqi_task_type = {0, HQI_OP_HOST, running_task, step_work,
                                   offsetof(hqi_work_op, fn)};

static const hqi_op_type call_type = {sizeof(call_op), HQI_OP_HOST, running_task, step_call,
                                      offsetof(call_op, run)};

static void write_call(hq_queue *queue, hq_task_fn run, void *arg) {
    call_op *op = (call_op *)hqi_timeline_slot(&queue->timeline);
    op->run = run;
    op->arg = arg;
}

hq_status hq_queue_submit(hq_queue *queue, hq_task_fn fn, void *arg) {
    HQI_REQUIRE(queue);
    HQI_REQUIRE(fn);
    if (HQI_UNLIKELY(!queue->plain))
        return hq_queue_submit_task(queue, &(hq_task){.run = fn, .arg = arg});
    HQI_TRY(hqi_submit_begin_plain(queue, sizeof(call_op)));
    write_call(queue, fn, arg);
    hqi_submit_commit_plain(queue, &call_type, sizeof(call_op));
    return HQ_OK;
}

hq_status hqi_task_check(const hq_task *task) {
    if (!task || !task->run)
        return HQI_ERROR(HQ_ERR_INVALID, "%s is NULL", task ? "task->run" : "task");
    return hqi_args_check(task->arg, task->arg_size);
}

hq_status hq_queue_submit_task(hq_queue *queue, const hq_task *task) {
    static const hqi_op_type task_type = {sizeof(task_op), HQI_OP_HOST, running_task, step_task,
                                          offsetof(task_op, call.run)};
    static const hqi_op_type copying_type = {0, HQI_OP_HOST, running_task, step_copying_task,
                                             offsetof(copying_task_op, task.run)};
    HQI_REQUIRE(queue);
    HQI_TRY(hqi_task_check(task));
    hqi_work work = {
        .type = &task_type, .size = sizeof(task_op), .name = "task", .user_name = task->name};
    if (task->arg_size) {
        work.type = &copying_type;
        work.size = sizeof(copying_task_op) + hqi_args_room(task->arg_size);
    }
    hqi_submission submission;
    HQI_TRY(hqi_submit_begin(queue, &submission, work));
    if (task->arg_size) {
        copying_task_op *op = (copying_task_op *)hqi_timeline_slot(&queue->timeline);
        op->op.size = work.size;
        op->task = *task;
        op->task.arg = hqi_args_copy((char *)(op + 1), task->arg, task->arg_size);
    } else {
        write_call(queue, task->run, task->arg);
        task_op *op = (task_op *)hqi_timeline_slot(&queue->timeline);
        op->cleanup = task->cleanup;
        op->name = task->name;
    }
    return hqi_submit_commit(queue, &submission);
}
