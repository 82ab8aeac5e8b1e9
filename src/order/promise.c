#include "order/promise.h"

#include "base/os.h"
#include "base/process.h"
#include "trace/trace.h"

#include <hq/event.h>

#include <stdlib.h>

/* A promise that completes itself. It waits for one input at a time and needs no thread. */
typedef struct {
    hq_promise promise;
    hqi_waiter waiter;
    hqi_follow_up follow_up;
    hqi_lock lock;
    hqi_points inputs; /* under lock; the last is the one being waited for */
} join;

static void destroy(hqi_source *source) {
    free(source);
}

static hqi_point start(hq_promise *promise, const hqi_source_type *type) {
    hqi_progress_init(&promise->progress);
    hqi_source_init(&promise->source, type, &promise->progress);
    promise->made_ns = hqi_coarse_ns();
    if (hqi_tracing())
        promise->source.trace_id = hqi_trace_new_id();
    return hqi_point_retain((hqi_point){&promise->source, 1});
}

static void finish(hq_promise *promise, const char *kind, hqi_wakeups *wakeups) {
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
    static const hqi_source_type type = {.destroy = destroy, .explain = explain_promise};
    hq_promise *promise = malloc(sizeof *promise);
    if (promise)
        *point = start(promise, &type);
    return promise;
}

void hq_promise_complete(hq_promise *promise, int code) {
    if (!promise || hqi_forked())
        return;
    if (code != 0) {
        hqi_failure *failure =
            hqi_failure_create(HQ_ERR_TASK, code, "a promise was completed with code %d", code);
        hqi_source_fail(&promise->source, 1, failure);
        hqi_failure_release(failure);
    }
    hqi_wakeups wakeups = {0};
    finish(promise, code ? "promise (failed)" : "promise", &wakeups);
    hqi_wakeups_flush(&wakeups);
}

static join *join_of(hqi_source *source) {
    return HQI_OWNER(source, join, promise.source);
}

/* Owned; no source if there is no such input left. */
static hqi_point input_at(join *self, size_t index) {
    hqi_lock_take(&self->lock);
    const hqi_points *inputs = &self->inputs;
    const hqi_point input = index < inputs->count
                                ? hqi_point_retain(inputs->items[inputs->count - 1 - index])
                                : (hqi_point){0};
    hqi_lock_give(&self->lock);
    return input;
}

static void explain_join(hqi_point point, hqi_cause *cause) {
    cause->subject = hqi_format("a join");
    cause->activity = hqi_format("has waited");
    cause->since_ns = join_of(point.source)->promise.made_ns;
    cause->awaited = input_at(join_of(point.source), 0);
}

static bool join_needs_this_thread(hqi_point point) {
    /* Joins of joins can be deep and can share inputs, so the search is bounded. */
    enum { MAX_NESTED = 64 };
    hqi_point joins[MAX_NESTED] = {hqi_point_retain(point)};
    size_t count = 1;
    bool needed = false;
    for (size_t i = 0; i < count; i++) {
        hqi_point input;
        for (size_t at = 0; !needed && (input = input_at(join_of(joins[i].source), at)).source;
             at++) {
            if (input.source->type != point.source->type)
                needed = hqi_point_needs_this_thread(input);
            else if (count < MAX_NESTED)
                joins[count++] = hqi_point_retain(input);
            hqi_point_release(input);
        }
        hqi_point_release(joins[i]);
    }
    return needed;
}

static void pass_complete_inputs(hqi_follow_up *follow_up, hqi_wakeups *wakeups) {
    join *self = HQI_OWNER(follow_up, join, follow_up);
    while (self->inputs.count > 0) {
        const hqi_point input = self->inputs.items[self->inputs.count - 1];
        if (!hqi_point_is_complete(input)) {
            hqi_point_watch(input, &self->waiter, wakeups);
            return;
        }
        hqi_source_fail(&self->promise.source, 1, hqi_point_failure(input));
        hqi_lock_take(&self->lock);
        self->inputs.count--;
        hqi_lock_give(&self->lock);
        hqi_point_release(input);
    }
    free(self->inputs.items);
    finish(&self->promise, "join", wakeups);
}

static void input_completed(hqi_waiter *waiter, hqi_wakeups *wakeups) {
    hqi_wakeups_follow(wakeups, &HQI_OWNER(waiter, join, waiter)->follow_up);
}

/* Inputs are taken from the end, and the first of them to have failed should give the failure. */
static void reverse_and_compact(hqi_points *points) {
    size_t count = 0;
    for (size_t i = 0; i < points->count; i++) {
        if (points->items[i].source)
            points->items[count++] = points->items[i];
    }
    points->count = count;
    for (size_t i = 0; i < count / 2; i++) {
        const hqi_point point = points->items[i];
        points->items[i] = points->items[count - 1 - i];
        points->items[count - 1 - i] = point;
    }
}

hq_status hqi_join_create(hqi_points *inputs, hqi_point *point) {
    static const hqi_source_type type = {
        .destroy = destroy, .explain = explain_join, .needs_this_thread = join_needs_this_thread};
    join *self = malloc(sizeof *self);
    if (!self) {
        hqi_points_clear(inputs);
        return HQI_OUT_OF_MEMORY("a join");
    }
    reverse_and_compact(inputs);
    *self = (join){
        .waiter.fire = input_completed, .follow_up.run = pass_complete_inputs, .inputs = *inputs};
    *point = start(&self->promise, &type);
    hqi_wakeups wakeups = {0};
    pass_complete_inputs(&self->follow_up, &wakeups);
    hqi_wakeups_flush(&wakeups);
    return HQ_OK;
}
