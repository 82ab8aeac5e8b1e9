/* Keeping a buffer for work that has not declared it. */
#include "memory/buffer.h"
#include "queue/append.h"

typedef struct {
    hqi_op op;
    hq_buffer *buffer; /* owned */
} keep_op;

static hqi_step step_keep(hqi_timeline *timeline, hqi_op *op, hqi_wakeups *wakeups) {
    (void)timeline;
    (void)wakeups;
    hq_buffer_release(((keep_op *)op)->buffer);
    return HQI_STEP_DONE;
}

hq_status hq_queue_keep(hq_queue *queue, hq_buffer *buffer) {
    static const hqi_op_type type = {sizeof(keep_op), HQI_OP_LIGHT, NULL, step_keep, 0};
    HQI_REQUIRE(queue);
    HQI_REQUIRE(buffer);
    HQI_TRY(hqi_queue_lock(queue));
    const bool on_stream = hqi_queue_needs_drain(queue);
    const hq_status status = hqi_queue_reserve(queue, !on_stream, sizeof(keep_op), on_stream);
    hqi_mark *mark = NULL;
    if (status == HQ_OK && on_stream) {
        mark = hqi_queue_append_mark(queue, HQI_NATIVE_PLAIN, 0, NULL);
        hqi_source_retain(&mark->source);
        queue->last_mark_unused = true;
    } else if (status == HQ_OK) {
        ((keep_op *)hqi_timeline_slot(&queue->timeline))->buffer = hq_buffer_retain(buffer);
        hqi_timeline_append(&queue->timeline, &type, sizeof(keep_op));
    }
    const hqi_duty duty = hqi_queue_unlock(queue);
    if (mark) {
        hqi_buffer_use(buffer, mark, 0);
        hqi_source_release(&mark->source);
    }
    hqi_duty_drive(&duty);
    hqi_duty_stay(&duty);
    return status;
}
