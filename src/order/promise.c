#include "order/promise.h"

#include "base/os.h"
#include "base/process.h"
#include "trace/trace.h"

#include <hq/event.h>

#include <errno.h>
#include <stdlib.h>

void hqi_promise_destroy(hqi_source *source) {
    free(source);
}

hqi_point hqi_promise_start(hq_promise *promise, const hqi_source_type *type) {
    hqi_progress_init(&promise->progress);
    hqi_source_init(&promise->source, type, &promise->progress);
    promise->made_ns = hqi_coarse_ns();
    if (hqi_tracing())
        promise->source.trace_id = hqi_trace_new_id();
    if (hqi_checking())
        promise->source.moment = hqi_moment_create();
    return hqi_point_retain((hqi_point){&promise->source, 1});
}

void hqi_promise_finish(hq_promise *promise, const char *kind, hqi_wakeups *wakeups) {
    hqi_source *source = &promise->source;
    source->ended_ns = uv_hrtime();
    if (hqi_tracing())
        hqi_trace_add((hqi_trace_entry){HQI_TRACE_RECORDING, hqi_trace_thread_track(),
                                        source->trace_id, source->ended_ns, source->ended_ns},
                      kind);
    hqi_progress_advance(&promise->progress, 1, wakeups);
    hqi_source_release(source);
}

static void explain_promise(hqi_point point, hqi_cause *cause) {
    cause->subject = hqi_format("a promise");
    cause->activity = hqi_format("has awaited hq_promise_complete");
    cause->since_ns = HQI_OWNER(point.source, hq_promise, source)->made_ns;
}

hq_promise *hqi_promise_create(hqi_point *point) {
    static const hqi_source_type type = {
        .kind = HQI_SOURCE_PROMISE, .destroy = hqi_promise_destroy, .explain = explain_promise};
    hq_promise *promise = malloc(sizeof *promise);
    if (promise)
        *point = hqi_promise_start(promise, &type);
    return promise;
}

void hq_promise_complete(hq_promise *promise, int code) {
    if (!promise || hqi_forked())
        return;
    if (code != 0) {
        hqi_failure *failure = hqi_failure_create(
            HQ_ERR_TASK, code, "a promise was completed with code %d%s", code,
            code == ECANCELED ? " (ECANCELED, which a dropped hq::promise also gives)" : "");
        hqi_source_fail(&promise->source, 1, failure);
        hqi_failure_release(failure);
    }
    if (promise->source.moment)
        hqi_host_publish(promise->source.moment, hqi_running_strand());
    hqi_wakeups wakeups = {0};
    hqi_promise_finish(promise, code ? "promise (failed)" : "promise", &wakeups);
    hqi_wakeups_flush(&wakeups);
}

hqi_point hqi_complete_point(hqi_failure *failure, const hqi_moment *moment) {
    hqi_point point = {0};
    hq_promise *promise = hqi_promise_create(&point);
    if (promise) {
        hqi_wakeups none = {0}; /* nobody can be waiting yet */
        hqi_source_fail(&promise->source, 1, failure);
        hqi_moment_join(promise->source.moment, moment);
        hqi_promise_finish(promise, failure ? "failure of a released queue" : "released queues",
                           &none);
    }
    return point;
}
