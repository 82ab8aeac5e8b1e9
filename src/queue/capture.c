#include "queue/capture.h"

#include "queue/append.h"
#include "queue/native_event.h"
#include "queue/never_block.h"
#include "stream/captured.h"

static hq_status refuse(hq_queue *queue, const char *why) {
    return HQI_ERROR(HQ_ERR_STATE, "%s %s", hqi_timeline_label(&queue->timeline).text, why);
}

/* HQ_NOT_READY if the stream is in none. */
static hq_status ask_for_capture(hq_queue *queue, uint64_t *capture) {
    hq_status status = HQ_OK;
    HQI_CALL(status, queue->device, stream_capture, &queue->stream->site, capture);
    if (status >= HQ_OK)
        return status;
    return hq_backend_fail(status, hq_last_error_code(), "%s: %s",
                           hqi_timeline_label(&queue->timeline).text, hq_last_error());
}

/* After a refusal, whose message stays unless the queue is in a capture that hq can serve. */
static hq_status find_capture(hq_queue *queue, uint64_t *capture) {
    HQI_TRY(hqi_device_check_process(queue->device));
    if (!atomic_load(&queue->shared) || !hqi_stream_table(queue->stream)->stream_capture)
        return HQ_ERR_STATE;
    const hq_status status = ask_for_capture(queue, capture);
    return status == HQ_NOT_READY ? HQ_ERR_STATE : status;
}

static hq_status check_not_blocking(hq_queue *queue) {
    return queue->blocking ? refuse(queue, "is blocking, and would wait for work that does not run "
                                           "while it is being captured into a graph")
                           : HQ_OK;
}

/* On success the queue is locked. */
static hq_status reserve(hq_queue *queue, size_t count, size_t size) {
    hqi_lock_take(&queue->timeline.lock);
    hq_status status = hqi_queue_refuses_to_stay(queue) ? hqi_never_block_check(queue, 0) : HQ_OK;
    if (status == HQ_OK)
        status = hqi_queue_reserve(queue, count, count * size, 0);
    if (status != HQ_OK)
        hqi_lock_give(&queue->timeline.lock);
    return status;
}

/* Unlocks, and returns once the runtime has all that was appended. */
static hq_status issue(hq_queue *queue) {
    const hqi_point end = hqi_point_retain(hqi_timeline_now(&queue->timeline));
    hqi_queue_end_call(queue, HQ_OK);
    HQI_TRY(hqi_check_process()); /* a launch function may have forked */
    const hq_status status = hqi_point_status(end);
    hqi_point_release(end);
    return status;
}

hq_status hqi_capture_begin(hq_queue *queue, const hqi_op_type *type, size_t size, const char *name,
                            const hqi_use *uses, size_t use_count) {
    uint64_t capture = 0;
    HQI_TRY(find_capture(queue, &capture));
    HQI_TRY(check_not_blocking(queue));
    if (type->weight != HQI_OP_ISSUE)
        return HQI_ERROR(
            HQ_ERR_STATE,
            "%s is being captured into a graph, which cannot hold a %s that needs the host",
            hqi_timeline_label(&queue->timeline).text, name);
    for (size_t i = 0; i < use_count; i++) {
        if (uses[i].buffer->ordered)
            return refuse(queue, "is being captured into a graph, which cannot use an ordered "
                                 "buffer: hq does not see the graph's launches");
    }
    return reserve(queue, 1, size);
}

hq_status hqi_capture_commit(hq_queue *queue, const hqi_op_type *type, size_t size) {
    hqi_timeline_append(&queue->timeline, type, size);
    return issue(queue);
}

/* Owned. */
static hqi_point given_so_far(hq_queue *queue) {
    hqi_lock_take(&queue->timeline.lock);
    const hqi_point point = hqi_point_retain(hqi_timeline_now(&queue->timeline));
    hqi_lock_give(&queue->timeline.lock);
    return point;
}

static hq_status issue_parts(hq_queue *queue, const hqi_op_type *type, hqi_captured *captured) {
    const size_t count = hqi_captured_count(captured);
    HQI_TRY(reserve(queue, count, type->size));
    for (size_t i = 0; i < count; i++) {
        const hqi_captured *part = hqi_captured_part(captured, i);
        /* A stream follows its own work anyway, and some runtimes crash on such a wait. */
        if (type == &hqi_native_wait_type &&
            part->stream->site.stream == queue->stream->site.stream)
            continue;
        hqi_native_event_write(queue, part->native);
        hqi_timeline_append(&queue->timeline, type, type->size);
    }
    return issue(queue);
}

hq_status hqi_capture_record(hq_queue *queue, hqi_point *point) {
    uint64_t capture = 0;
    HQI_TRY(find_capture(queue, &capture));
    HQI_TRY(check_not_blocking(queue));
    const hqi_point origin = given_so_far(queue);
    hq_status status = hqi_captured_create(queue->stream, capture, origin, point);
    hqi_point_release(origin);
    HQI_TRY(status);
    status = issue_parts(queue, &hqi_native_record_type, hqi_captured_of(*point));
    if (status != HQ_OK)
        hqi_point_release(*point);
    return status;
}

/* Runtimes differ in what a wait does once the capture has ended. A released queue's stream may be
 * gone, and cannot be asked. */
static hq_status check_still_capturing(const hqi_captured *captured) {
    hq_queue *origin = hqi_queue_of(hqi_span_timeline(captured->origin.source));
    uint64_t capture = 0;
    uv_mutex_lock(&origin->device->vetting);
    const hq_status status = origin->releasing ? HQ_NOT_READY : ask_for_capture(origin, &capture);
    uv_mutex_unlock(&origin->device->vetting);
    if (status == HQ_NOT_READY || (status == HQ_OK && capture != captured->capture))
        return HQI_ERROR(HQ_ERR_STATE, "the recording was captured into a graph, and that capture "
                                       "has ended or its queue was released; record again");
    return status;
}

/* The wait will draw the stream into the capture, and with it whatever is held back. */
static hq_status check_fork(hq_queue *queue, const hqi_captured *captured) {
    const hqi_point given = given_so_far(queue);
    const bool idle = hqi_point_is_complete(given);
    hqi_point_release(given);
    if (!idle)
        return refuse(queue, "has work held back, and so cannot join a graph's capture");
    return check_still_capturing(captured);
}

static hq_status wait_for_captured(hq_queue *queue, hqi_captured *captured) {
    HQI_TRY(hqi_threads_ready());
    HQI_TRY(hqi_device_check_process(captured->stream->device));
    if (!queue->stream || !hqi_stream_reaches(queue->stream, captured->stream->device))
        return refuse(queue,
                      "cannot wait for a recording that was captured into a graph of another "
                      "vendor or device");
    if (!atomic_load(&queue->shared))
        return refuse(queue,
                      "cannot wait for a captured recording, as only a shared queue can join "
                      "a graph's capture; call hq_queue_native first");
    HQI_TRY(check_not_blocking(queue));
    if (hqi_timeline_needs_this_thread(&queue->timeline, UINT64_MAX))
        return hqi_shared_refuse_to_stay(queue);
    uint64_t capture = 0;
    const hq_status status = ask_for_capture(queue, &capture);
    HQI_TRY(status == HQ_NOT_READY ? check_fork(queue, captured) : status);
    if (status == HQ_OK && capture != captured->capture)
        return refuse(queue, "is being captured into a graph, and cannot wait for a recording of "
                             "another capture");
    return issue_parts(queue, &hqi_native_wait_type, captured);
}

hq_status hqi_capture_wait(hq_queue *queue, hqi_point point) {
    hqi_captured *captured = hqi_captured_of(point);
    if (captured)
        return wait_for_captured(queue, captured);
    uint64_t capture = 0;
    HQI_TRY(find_capture(queue, &capture));
    return hqi_captured_can_omit(point);
}
