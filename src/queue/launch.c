#include "queue/launch.h"

#include "queue/user_code.h"

static void launch(hq_queue *queue, const hqi_work_op *op, void *stream) {
    hqi_work_show(queue, op->name);
    const int code = op->fn.launch(stream, op->arg);
    hqi_work_hide(queue, op->name);
    if (code != 0)
        hqi_user_fail(queue, "launch", op->name, code);
}

static hqi_step step_on_host(hqi_timeline *timeline, hqi_op *op, hqi_wakeups *wakeups) {
    (void)wakeups;
    hq_queue *queue = hqi_queue_of(timeline);
    const hqi_work_op *self = (hqi_work_op *)op;
    if (!hqi_queue_skips(queue, "launch", self->name)) {
        const uint64_t started_ns = hqi_queue_trace_start();
        launch(queue, self, NULL);
        hqi_queue_trace_end(queue, started_ns, self->name ? self->name : "launch");
    }
    return hqi_work_end(self);
}

static hqi_step step_on_device(hqi_timeline *timeline, hqi_op *op, hqi_wakeups *wakeups) {
    (void)wakeups;
    hq_queue *queue = hqi_queue_of(timeline);
    const hqi_work_op *self = (hqi_work_op *)op;
    hqi_scope scope;
    if (!hqi_queue_skips(queue, "launch", self->name) && hqi_queue_enter_device(queue, &scope)) {
        hqi_stream_count_work(queue->stream, timeline);
        launch(queue, self, scope.site->stream);
        const hq_status flushed =
            scope.table->stream_flush ? scope.table->stream_flush(scope.site) : HQ_OK;
        if (flushed != HQ_OK)
            hqi_queue_fail(queue, flushed, hqi_work_label("launch", self->name).text);
        hqi_scope_leave(&scope);
    }
    return hqi_work_end(self);
}

const hqi_op_type *hqi_launch_type(const hq_queue *queue) {
    static const char activity[] = "has run a launch function";
    static const hqi_op_type on_host = {0, HQI_OP_HOST, activity, step_on_host,
                                        offsetof(hqi_work_op, fn)};
    static const hqi_op_type on_device = {0, HQI_OP_ISSUE, activity, step_on_device, 0};
    return queue->stream ? &on_device : &on_host;
}
