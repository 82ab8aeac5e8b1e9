#include "order/stamp.h"

#include "trace/trace.h"

#include <stdlib.h>

typedef struct {
    hqi_source source;
    hqi_source *home; /* owned; keeps the timeline's progress alive */
} stamp;

typedef struct {
    hqi_op op;
    hqi_source *stamp; /* owned */
} stamp_op;

_Static_assert(sizeof(stamp_op) == HQI_STAMP_SIZE, "the header states this size");

static hqi_point on_timeline(hqi_point point) {
    return (hqi_point){HQI_OWNER(point.source, stamp, source)->home, point.count};
}

static void destroy(hqi_source *source) {
    stamp *self = HQI_OWNER(source, stamp, source);
    hqi_source_release(self->home);
    free(self);
}

static void explain(hqi_point point, hqi_cause *cause) {
    const hqi_point position = on_timeline(point);
    position.source->type->explain(position, cause);
}

static bool needs_this_thread(hqi_point point) {
    return hqi_point_needs_this_thread(on_timeline(point));
}

static hqi_point hurry(hqi_point point, hqi_haste haste) {
    (void)haste;
    return hqi_point_retain(on_timeline(point));
}

hqi_source *hqi_stamp_create(hqi_timeline *timeline) {
    static const hqi_source_type type = {.kind = HQI_SOURCE_STAMP,
                                         .destroy = destroy,
                                         .explain = explain,
                                         .needs_this_thread = needs_this_thread,
                                         .hurry = hurry};
    stamp *self = malloc(sizeof *self);
    if (!self)
        return NULL;
    hqi_source_init(&self->source, &type, &timeline->progress);
    self->home = hqi_source_retain(&timeline->first_span);
    return &self->source;
}

static hqi_step step(hqi_timeline *timeline, hqi_op *op, hqi_wakeups *wakeups) {
    (void)wakeups;
    hqi_source *source = ((stamp_op *)op)->stamp;
    source->ended_ns = uv_hrtime();
    hqi_source_fail(source, 0, timeline->span->failure);
    if (source->trace_id)
        hqi_trace_add((hqi_trace_entry){HQI_TRACE_RECORDING, timeline->track, source->trace_id,
                                        source->ended_ns, source->ended_ns},
                      source->failure ? "record (failed)" : "record");
    hqi_source_release(source);
    return HQI_STEP_DONE;
}

void hqi_stamp_append(hqi_timeline *timeline, hqi_source *source) {
    static const hqi_op_type type = {sizeof(stamp_op), HQI_OP_LIGHT, NULL, step, 0};
    hqi_timeline_date(timeline, source);
    ((stamp_op *)hqi_timeline_slot(timeline))->stamp = hqi_source_retain(source);
    hqi_timeline_append(timeline, &type, sizeof(stamp_op));
}
