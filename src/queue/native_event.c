#include "queue/native_event.h"

/* Also on a failed queue: whoever waits for the event would otherwise see an older record. */
static hqi_step step_record(hqi_timeline *timeline, hqi_op *op, hqi_wakeups *wakeups) {
    (void)wakeups;
    hq_queue *queue = hqi_queue_of(timeline);
    hqi_timeline_fail(timeline, atomic_load(&queue->stream->fault));
    void *event = ((hqi_native_event_op *)op)->event;
    hq_status status = HQ_OK;
    HQI_CALL(status, queue->device, event_record, &queue->stream->site, &event);
    hqi_queue_fail(queue, status, "a record");
    return HQI_STEP_DONE;
}

static hqi_step step_wait(hqi_timeline *timeline, hqi_op *op, hqi_wakeups *wakeups) {
    (void)wakeups;
    hq_queue *queue = hqi_queue_of(timeline);
    hq_status status = HQ_OK;
    if (!hqi_queue_skips(queue, NULL, NULL))
        status = hqi_stream_wait_for_captured(queue->stream, ((hqi_native_event_op *)op)->event);
    hqi_queue_fail(queue, status, "a wait");
    return HQI_STEP_DONE;
}

const hqi_op_type hqi_native_record_type = {sizeof(hqi_native_event_op), HQI_OP_ISSUE,
                                            "has issued a record", step_record, 0};
const hqi_op_type hqi_native_wait_type = {sizeof(hqi_native_event_op), HQI_OP_ISSUE,
                                          "has issued a wait", step_wait, 0};
