/* Every way of giving an event a recording. */
#include "event/event.h"

#include "base/deadline.h"
#include "event/import.h"
#include "order/await.h"
#include "order/join.h"
#include "order/promise.h"
#include "order/stamp.h"
#include "queue/append.h"
#include "queue/capture.h"
#include "queue/fanout.h"
#include "queue/never_block.h"
#include "stream/captured.h"

static bool fits(hq_event *event, const hq_device *device) {
    const hq_device *bound = hq_event_device(event);
    return !bound || bound == device;
}

/* Under the event's lock. */
static void bind_to(hq_event *event, hq_device *device) {
    if (!hq_event_device(event))
        atomic_store(&event->device, device);
}

/* Under both locks. Gives a borrowed point. */
static hq_status record_on_stream(hq_queue *queue, const hq_event *event, hqi_point *point) {
    const bool timing = (event->flags & HQ_EVENT_TIMING) || hqi_tracing();
    const hqi_native_kind kind = (timing ? HQI_NATIVE_TIMING : 0) |
                                 (event->flags & HQ_EVENT_BLOCKING_SYNC ? HQI_NATIVE_SLEEPING : 0);
    const bool reuse = queue->last_mark && queue->last_mark_unused && !timing && !hqi_checking() &&
                       !hqi_queue_needs_mark(queue) && !hqi_queue_lacks_sleeping_mark(queue, kind);
    if (hqi_queue_refuses_to_stay(queue))
        HQI_TRY(hqi_never_block_check(queue, true));
    if (!reuse) {
        HQI_TRY(hqi_queue_reserve(queue, 0, 0, 1));
        if (event->flags & HQ_EVENT_TIMING) /* before it is appended, and so can be issued */
            queue->spare_marks->timing_haste = hqi_event_haste(event);
        hqi_queue_append_mark(queue, kind, hqi_tracing() ? hqi_trace_new_id() : 0, NULL);
    }
    queue->last_mark_unused = false;
    *point = hqi_mark_point(queue->last_mark);
    return HQ_OK;
}

/* Under both locks. Gives an owned point. */
static hq_status record_stamp(hqi_timeline *timeline, hqi_point *point) {
    HQI_TRY(hqi_timeline_reserve(timeline, 1, HQI_STAMP_SIZE));
    hqi_source *stamp = hqi_stamp_create(timeline);
    if (!stamp)
        return HQI_OUT_OF_MEMORY("a recording");
    stamp->trace_id = hqi_tracing() ? hqi_trace_new_id() : 0;
    hqi_stamp_append(timeline, stamp);
    *point = (hqi_point){stamp, timeline->given};
    return HQ_OK;
}

/* Under both locks. Gives an owned point. */
static hq_status make_recording(hq_queue *queue, const hq_event *event, hqi_point *point) {
    if (queue->stream)
        HQI_TRY(record_on_stream(queue, event, point));
    else if ((event->flags & HQ_EVENT_TIMING) || hqi_tracing())
        return record_stamp(&queue->timeline, point);
    else
        *point = hqi_timeline_record(&queue->timeline);
    hqi_point_retain(*point);
    return HQ_OK;
}

static hq_status reject_device(hq_event *event, const hq_device *device) {
    return HQI_ERROR(HQ_ERR_WRONG_DEVICE, "event is bound to %s and cannot be recorded on %s",
                     hq_event_device(event)->name, device->name);
}

/* Takes over the point. Binds the event unless `device` is NULL. */
static hq_status replace(hq_event *event, hqi_point point, hq_device *device) {
    hqi_happens_before(event);
    hqi_lock_take(&event->lock);
    const bool allowed = !device || fits(event, device);
    const hqi_point dropped = allowed ? event->point : point;
    if (allowed) {
        event->point = point;
        bind_to(event, device);
    }
    hqi_lock_give(&event->lock);
    hqi_point_release(dropped);
    return allowed ? HQ_OK : reject_device(event, device);
}

static hq_status record_in_capture(hq_event *event, hq_queue *queue, bool once) {
    HQI_TRY(hqi_device_check_process(queue->device));
    if (once && hq_event_is_recorded(event))
        return HQ_OK;
    if (!fits(event, queue->device))
        return reject_device(event, queue->device);
    hqi_point point = {0};
    HQI_TRY(hqi_capture_record(queue, &point));
    return replace(event, point, queue->device);
}

/* The event changes under the queue's lock, so that of two records on one queue the later wins. */
static hq_status record(hq_event *event, hq_queue *queue, bool once) {
    hqi_timeline *timeline = &queue->timeline;
    const bool timing = event->flags & HQ_EVENT_TIMING;
    const bool appends = queue->stream || timing || hqi_tracing();
    const hq_status admitted =
        appends ? hqi_queue_admit(queue, (hqi_point){0}) : hqi_check_process();
    if (HQI_UNLIKELY(admitted != HQ_OK))
        return admitted == HQ_ERR_STATE ? record_in_capture(event, queue, once) : admitted;
    hqi_lock_take(&timeline->lock);
    hqi_happens_before(event);
    hqi_lock_take(&event->lock);
    hqi_point replaced = {0};
    hq_status status = HQ_OK;
    if (once && event->point.source) {
        status = HQ_OK;
    } else if (event->point.source == timeline->given_span && !appends && !hqi_checking()) {
        event->point = hqi_timeline_record(timeline); /* spares the source's reference count */
    } else if (!fits(event, queue->device)) {
        status = HQI_ERROR(HQ_ERR_WRONG_DEVICE, "event is bound to %s but %s is on %s",
                           hq_event_device(event)->name, hqi_timeline_label(timeline).text,
                           queue->device->name);
    } else {
        hqi_point point = {0};
        status = make_recording(queue, event, &point);
        if (status == HQ_OK) {
            replaced = event->point;
            event->point = point;
            bind_to(event, queue->device);
        }
    }
    hqi_lock_give(&event->lock);
    if (appends)
        hqi_queue_end_call(queue, status);
    else
        hqi_lock_give(&timeline->lock);
    hqi_point_release(replaced);
    return status;
}

/* How long a record on a blocking device queue may take to pass the stream: 0 if work lies before
 * it. There is a limit, as streams may share a hardware queue with another's work. */
static uint64_t grace_if_idle(hq_queue *queue) {
    uint64_t grace_ns = HQI_SECOND;
    if (hqi_device_check_process(queue->device) != HQ_OK ||
        hqi_shared_probe(queue, &grace_ns) != HQ_OK)
        return 0;
    hqi_lock_take(&queue->timeline.lock);
    const bool idle = !queue->dirty && hqi_point_is_complete(hqi_queue_known_tail(queue));
    hqi_lock_give(&queue->timeline.lock);
    return idle ? grace_ns : 0;
}

/* On an idle blocking queue the recording is complete on return, as it is on the CPU. */
static hq_status record_on_any(hq_event *event, hq_queue *queue, bool once) {
    if (!HQI_UNLIKELY(queue->blocking && queue->stream) || (once && hq_event_is_recorded(event)))
        return record(event, queue, once);
    const uint64_t grace_ns = grace_if_idle(queue);
    HQI_TRY(record(event, queue, once));
    const hqi_point point = grace_ns ? hqi_event_snapshot(event) : (hqi_point){0};
    size_t index = 0;
    hqi_await_any(&point, 1, HQI_AWAIT_SLEEP, hqi_deadline(grace_ns), &index);
    hqi_point_release(point);
    return HQ_OK;
}

hq_status hq_event_record(hq_event *event, hq_queue *queue) {
    HQI_REQUIRE(event);
    HQI_REQUIRE(queue);
    return record_on_any(event, queue, false);
}

hq_status hq_event_record_once(hq_event *event, hq_queue *queue) {
    HQI_REQUIRE(event);
    HQI_REQUIRE(queue);
    return record_on_any(event, queue, true);
}

hq_status hq_event_record_device(hq_event *event, hq_device *device) {
    HQI_REQUIRE(event);
    HQI_REQUIRE(device);
    if (!fits(event, device))
        return reject_device(event, device);
    hqi_point point = {0};
    HQI_TRY(hqi_device_join(device, &point));
    return replace(event, point, device);
}

hq_status hq_event_join(hq_event *event, hq_event *const *events, size_t count) {
    HQI_REQUIRE(event);
    HQI_TRY(hqi_events_check(__func__, events, count));
    hqi_points inputs = {0};
    if (!hqi_points_reserve(&inputs, count))
        return HQI_OUT_OF_MEMORY("a join");
    const char *empty_wait = NULL;
    for (; inputs.count < count; inputs.count++) {
        inputs.items[inputs.count] = hqi_event_snapshot(events[inputs.count]);
        empty_wait = inputs.items[inputs.count].source ? empty_wait : "a join";
    }
    hqi_point point = {0};
    HQI_TRY(hqi_captured_is_among(&inputs) ? hqi_captured_join(&inputs, &point)
                                           : hqi_join_create(&inputs, empty_wait, &point));
    return replace(event, point, NULL);
}

hq_status hq_event_promise(hq_event *event, hq_promise **out) {
    HQI_REQUIRE_OUT(out);
    HQI_REQUIRE(event);
    HQI_TRY(hqi_check_process());
    hqi_point point = {0};
    *out = hqi_promise_create(&point);
    return *out ? replace(event, point, NULL) : HQI_OUT_OF_MEMORY("a promise");
}

hq_status hq_event_import(hq_event *event, int fd) {
    HQI_REQUIRE(event);
    HQI_TRY(hqi_check_process());
    hqi_point point = {0};
    HQI_TRY(hqi_import_create(fd, &point));
    return replace(event, point, NULL);
}

hq_status hq_event_reset(hq_event *event) {
    HQI_REQUIRE(event);
    HQI_TRY(hqi_check_process());
    return replace(event, (hqi_point){0}, NULL);
}
