#include "queue/user_code.h"

#include <stdarg.h>
#include <stdio.h>

enum { MAX_ARGS_SIZE = 4096, MAX_EXCUSE = 255 };

hq_status hqi_args_check(const void *args, size_t size) {
    if (size > MAX_ARGS_SIZE)
        return HQI_ERROR(HQ_ERR_LIMIT,
                         "%zu bytes of arguments are over the limit of %d; pass a pointer instead",
                         size, MAX_ARGS_SIZE);
    if (size > 0 && !args)
        return HQI_ERROR(HQ_ERR_INVALID, "the arguments are NULL, but their size is %zu", size);
    return HQ_OK;
}

int hq_task_fail(int code, const char *format, ...) {
    hqi_frame *frame = hqi_top_frame;
    if (!frame || !frame->timeline || !format)
        return code;
    char text[MAX_EXCUSE + 2];
    va_list args;
    va_start(args, format);
    text[0] = '\0';
    vsnprintf(text, sizeof text, format, args);
    va_end(args);
    const size_t length = hqi_utf8_prefix(text, MAX_EXCUSE);
    hqi_frame_drop_excuse(frame);
    frame->excuse = calloc(1, sizeof *frame->excuse + length + 1); /* or the code has to do */
    if (frame->excuse) {
        frame->excuse->code = code;
        memcpy(frame->excuse->text, text, length);
    }
    return code;
}

void hq_task_attach(const char *kind, void *object, void (*destroy)(void *object)) {
    hqi_excuse *excuse = hqi_top_frame && kind ? hqi_top_frame->excuse : NULL;
    hqi_attachment unwanted = {kind, object, destroy};
    if (excuse) {
        unwanted = excuse->attachment;
        excuse->attachment = (hqi_attachment){kind, object, destroy};
    }
    hqi_attachment_destroy(&unwanted);
}

hqi_failure *hqi_user_failure(hqi_timeline *timeline, const char *kind, const char *name,
                              int code) {
    hqi_excuse *excuse = hqi_top_frame->excuse;
    const bool excused = excuse && excuse->code == code;
    char detail[MAX_EXCUSE + sizeof " (code -2147483648)"];
    if (excused)
        snprintf(detail, sizeof detail, "%s (code %d)", excuse->text, code);
    else
        snprintf(detail, sizeof detail, "it returned %d", code);
    hqi_failure *failure =
        hqi_timeline_failure(timeline, HQ_ERR_TASK, code,
                             hqi_format("%s failed", hqi_work_label(kind, name).text).text, detail);
    if (excused)
        hqi_failure_attach(failure, &excuse->attachment);
    return failure;
}

void hqi_user_fail(hq_queue *queue, const char *kind, const char *name, int code) {
    if (hqi_forked())
        return;
    hqi_failure *failure = hqi_user_failure(&queue->timeline, kind, name, code);
    hqi_timeline_fail(&queue->timeline, failure);
    hqi_failure_release(failure);
}

bool hqi_queue_enter_device(hq_queue *queue, hqi_scope *scope) {
    const hq_status status = hqi_scope_enter(scope, queue->device, &queue->stream->site);
    hqi_queue_fail(queue, status, "making the device current");
    return status == HQ_OK;
}

hqi_step hqi_work_end(const hqi_work_op *op) {
    if (op->cleanup && !hqi_exiting() && !hqi_forked())
        op->cleanup(op->arg);
    for (size_t i = 0; i < op->held_count; i++)
        hq_buffer_release(op->held[i]);
    return HQI_STEP_DONE;
}
