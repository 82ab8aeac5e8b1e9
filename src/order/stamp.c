#include "order/stamp.h"

#include "trace/trace.h"

#include <stdlib.h>

typedef struct {
    hqi_span span;
    hqi_span *home; /* owned; keeps the timeline's progress alive */
} stamp;

typedef struct {
    hqi_op op;
    hqi_span *stamp; /* owned */
} stamp_op;

_Static_assert(sizeof(stamp_op) == HQI_STAMP_SIZE, "the header states this size");

static hqi_point on_timeline(hqi_point point) {
    return (hqi_point){HQI_OWNER(point.span, stamp, span)->home, point.count};
}

static void destroy(hqi_span *span) {
    stamp *self = HQI_OWNER(span, stamp, span);
    hqi_span_release(self->home);
    free(self);
}

static void explain(hqi_point point, hqi_cause *cause) {
    const hqi_point place = on_timeline(point);
    place.span->type->explain(place, cause);
}

static bool needs_this_thread(hqi_point point) {
    return hqi_point_needs_this_thread(on_timeline(point));
}

hqi_span *hqi_stamp_create(hqi_timeline *timeline) {
    static const hqi_span_type type = {
        .destroy = destroy, .explain = explain, .needs_this_thread = needs_this_thread};
    stamp *self = malloc(sizeof *self);
    if (!self)
        return NULL;
    hqi_span_init(&self->span, &type, &timeline->progress);
    self->home = hqi_span_retain(&timeline->first_span);
    return &self->span;
}

static hqi_step step(hqi_timeline *timeline, hqi_op *op, hqi_wakeups *wakeups) {
    (void)wakeups;
    hqi_span *span = ((stamp_op *)op)->stamp;
    span->ended_ns = uv_hrtime();
    hqi_span_fail(span, 0, timeline->span->failure);
    if (span->trace_id)
        hqi_trace_add((hqi_trace_entry){HQI_TRACE_RECORDING, timeline->track, span->trace_id,
                                        span->ended_ns, span->ended_ns},
                      span->failure ? "record (failed)" : "record");
    hqi_span_release(span);
    return HQI_STEP_DONE;
}

void hqi_stamp_append(hqi_timeline *timeline, hqi_span *span) {
    static const hqi_op_type type = {sizeof(stamp_op), HQI_OP_LIGHT, NULL, step};
    ((stamp_op *)hqi_timeline_tail(timeline))->stamp = hqi_span_retain(span);
    hqi_timeline_append(timeline, &type, sizeof(stamp_op));
}
