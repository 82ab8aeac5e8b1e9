/* Host tasks. */
#include "queue/task.h"

#include "queue/submit.h"
#include "queue/user_code.h"
#include "trace/trace.h"

/* Four sizes of task, since a backlog's memory, and the cache traffic, go with the size. */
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

enum { CLOSURE_SIZE = 2 * sizeof(void *) };

/* For a small closure. */
typedef struct {
    hqi_op op;
    hq_task_fn run;
    char args[CLOSURE_SIZE];
} closure_op;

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

HQI_ALWAYS_INLINE hqi_step run_bare(hq_queue *queue, hq_task_fn run, void *arg) {
    if (HQI_UNLIKELY(queue->stream || hqi_tracing()))
        hqi_task_run(queue, &(hq_task){.run = run, .arg = arg});
    else if (!hqi_queue_skips(queue, "task", NULL))
        call(queue, run, arg, NULL);
    return HQI_STEP_DONE;
}

static hqi_step step_call(hqi_timeline *timeline, hqi_op *op, hqi_wakeups *wakeups) {
    (void)wakeups;
    const call_op *self = (call_op *)op;
    return run_bare(hqi_queue_of(timeline), self->run, self->arg);
}

/* The operation is not aligned as arguments have to be. */
static hqi_step step_closure(hqi_timeline *timeline, hqi_op *op, hqi_wakeups *wakeups) {
    (void)wakeups;
    const closure_op *self = (closure_op *)op;
    _Alignas(HQI_ARGS_ALIGNMENT) char args[sizeof self->args];
    memcpy(args, self->args, sizeof args);
    return run_bare(hqi_queue_of(timeline), self->run, args);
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

__attribute__((noinline)) static hq_status submit_any(hq_queue *queue, const hq_task *task) {
    static const hqi_op_type task_type = {sizeof(task_op), HQI_OP_HOST, running_task, step_task,
                                          offsetof(task_op, call.run)};
    static const hqi_op_type copying_type = {0, HQI_OP_HOST, running_task, step_copying_task,
                                             offsetof(copying_task_op, task.run)};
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

static hq_status submit_closure(hq_queue *queue, const hq_task *task) {
    static const hqi_op_type type = {sizeof(closure_op), HQI_OP_HOST, running_task, step_closure,
                                     offsetof(closure_op, run)};
    HQI_TRY(hqi_submit_begin_plain(queue, sizeof(closure_op)));
    closure_op *op = (closure_op *)hqi_timeline_slot(&queue->timeline);
    op->run = task->run;
    if (task->arg_size == sizeof op->args) /* a constant size needs no call */
        memcpy(op->args, task->arg, sizeof op->args);
    else
        memcpy(op->args, task->arg, task->arg_size);
    hqi_submit_commit_plain(queue, &type, sizeof *op);
    return HQ_OK;
}

hq_status hq_queue_submit_task(hq_queue *queue, const hq_task *task) {
    HQI_REQUIRE(queue);
    const bool is_closure = task && task->run && task->arg && !task->cleanup && !task->name &&
                            task->arg_size > 0 && task->arg_size <= CLOSURE_SIZE;
    return is_closure && queue->plain ? submit_closure(queue, task) : submit_any(queue, task);
}
