#include "queue/sync.h"

#include "base/deadline.h"
#include "base/settings.h"
#include "base/spin.h"
#include "diagnostics/alarm.h"
#include "diagnostics/bystanders.h"
#include "stream/mark.h"
#include "trace/trace.h"

#include <inttypes.h>

#define CAPTURE_PATIENCE_NS HQI_SECOND

/* Tells the hang report that the tasks which this thread is running wait for `point`. */
static void show_awaited(hqi_point point) {
    for (const hqi_frame *frame = hqi_top_frame; frame; frame = frame->outer) {
        if (frame->timeline)
            hqi_timeline_show_awaited(frame->timeline, point, false);
    }
}

uint64_t hqi_sync_deadline(hqi_sync *sync) {
    if (!sync->started) {
        const uint64_t hang_ns = hqi_settings()->hang_ns;
        sync->started = true;
        sync->started_ns = hang_ns ? uv_hrtime() : 0;
        sync->deadline = hqi_deadline(sync->timeout_ns);
        sync->alarm = hang_ns ? sync->started_ns + hang_ns : HQ_FOREVER;
    }
    return sync->deadline;
}

static void raise_alarm(hqi_sync *sync) {
    sync->alarm = HQ_FOREVER;
    hqi_alarm_raise(sync->call, sync->started_ns);
}

void hqi_sync_check_alarm(hqi_sync *sync) {
    if (hqi_time_left(sync->alarm) == 0)
        raise_alarm(sync);
}

hq_status hqi_sync_timed_out(const hqi_sync *sync) {
    return HQI_ERROR(HQ_ERR_TIMEOUT, "%s timed out after %" PRIu64 " ns; the work goes on",
                     sync->call, sync->timeout_ns);
}

hq_status hqi_sync_deadlock(const hqi_sync *sync, hqi_point point) {
    hqi_cause cause = {0};
    const hqi_source *source = point.source;
    source->type->explain(point, &cause);
    hqi_point_release(cause.awaited);
    return HQI_ERROR(HQ_ERR_DEADLOCK,
                     "%s would wait for ever: %s cannot get there until this thread returns "
                     "from its task, or runs the loop that has one",
                     sync->call, cause.subject.text);
}

static bool is_hidden_by_capture(hqi_point point) {
    hqi_mark *mark = hqi_mark_of(point);
    return mark && atomic_load(&mark->stream->shared) && hqi_mark_is_hidden(mark);
}

/* Some runtimes cannot be asked about a stream during its capture. No runtime says which thread is
 * capturing, and if it is this one, the capture never ends. So another thread gets a while to end
 * it. */
static hq_status outwait_capture(hqi_sync *sync, const hqi_point *points, size_t count) {
    const uint64_t started_ns = uv_hrtime();
    const uint64_t deadline = hqi_sync_deadline(sync);
    for (;;) {
        for (size_t i = 0; i < count; i++) {
            if (!is_hidden_by_capture(points[i]))
                return HQ_OK;
        }
        if (hqi_time_left(deadline) == 0)
            return hqi_sync_timed_out(sync);
        if (uv_hrtime() - started_ns > CAPTURE_PATIENCE_NS)
            return HQI_ERROR(
                HQ_ERR_STATE,
                "%s cannot end: the recording's stream is being captured into a graph, "
                "and %s cannot be asked about it until the capture ends",
                sync->call, hqi_mark_of(points[0])->stream->device->name);
        hqi_nap(hqi_min(hqi_poll_interval(started_ns), hqi_time_left(deadline)));
    }
}

static hq_status await(hqi_sync *sync, const hqi_point *points, size_t count, size_t *index) {
    size_t own = 0;
    while (own < count && hqi_point_needs_this_thread(points[own]))
        own++;
    if (own == count)
        return hqi_sync_deadlock(sync, points[0]);
    if (is_hidden_by_capture(points[0]))
        HQI_TRY(outwait_capture(sync, points, count));

    const hqi_await_mode mode = sync->busy ? HQI_AWAIT_BUSY : HQI_AWAIT_SLEEP;
    const uint64_t deadline = hqi_sync_deadline(sync);
    show_awaited(points[own]);
    hqi_bystander bystander;
    /* For a point on a queue, the hang report shows the cause without hearing of the sync. */
    const bool listed = !hqi_point_position(points[own]).source;
    if (listed)
        hqi_bystander_list(&bystander, sync->call, points[own]);
    hq_status status = hqi_await_any(points, count, mode, hqi_min(deadline, sync->alarm), index);
    if (status == HQ_OK && *index == count && sync->alarm < deadline) {
        raise_alarm(sync);
        status = hqi_await_any(points, count, mode, deadline, index);
    }
    if (listed)
        hqi_bystander_unlist(&bystander);
    show_awaited((hqi_point){0});
    return status == HQ_OK && *index == count ? hqi_sync_timed_out(sync) : status;
}

hq_status hqi_sync_any(hqi_sync *sync, const hqi_point *points, size_t count, size_t *index) {
    const uint64_t traced_from = hqi_tracing() ? uv_hrtime() : 0;
    *index = 0;
    while (*index < count && !hqi_point_is_complete(points[*index]))
        ++*index;
    const bool waits = *index == count;
    const hq_status status = waits ? await(sync, points, count, index) : HQ_OK;
    if (traced_from) {
        const hqi_source *source = *index < count ? points[*index].source : NULL;
        const uint64_t recording = source ? source->trace_id : 0;
        if (recording || (waits && sync->timeout_ns > 0))
            hqi_trace_add((hqi_trace_entry){HQI_TRACE_WAIT, hqi_trace_thread_track(), recording,
                                            traced_from, uv_hrtime()},
                          sync->call);
    }
    return status;
}

void hqi_sync_signal(hqi_sync *sync, hqi_signal *signal, hqi_point point) {
    if (hqi_top_frame)
        hqi_point_hurry(point, HQI_HASTE_RUN_FIRST);
    hqi_spin spin = {0};
    while (!hqi_signal_is_given(signal) && hqi_spin_briefly(&spin))
        continue;
    hqi_sync_deadline(sync);
    show_awaited(point);
    hqi_signal_await(signal, sync->alarm);
    if (!hqi_signal_is_given(signal)) {
        raise_alarm(sync);
        hqi_signal_await(signal, HQ_FOREVER);
    }
    show_awaited((hqi_point){0});
}
