#include "order/join.h"

#include "order/promise.h"

#include <stdlib.h>
#include <uv.h>

typedef struct join {
    hq_promise promise;
    hqi_waiter waiter;
    hqi_follow_up follow_up;
    hqi_lock lock;
    hqi_points inputs; /* under lock; the last is the one being waited for */
    hqi_haste haste;   /* under lock; for each input in its turn */

    /* Under `searching`. */
    uint64_t searched_in;
    struct join *next_to_search;
} join;

/* Lets one thread at a time search nested joins, through links in the joins themselves. */
static uv_mutex_t searching = PTHREAD_MUTEX_INITIALIZER;

static join *join_of(hqi_source *source) {
    return HQI_OWNER(source, join, promise.source);
}

/* Owned; no source if that input has been passed. Inputs leave from the end, so each keeps its
 * index. */
static hqi_point input_at(join *self, size_t index) {
    hqi_lock_take(&self->lock);
    const hqi_point input =
        index < self->inputs.count ? hqi_point_retain(self->inputs.items[index]) : (hqi_point){0};
    hqi_lock_give(&self->lock);
    return input;
}

/* Under the lock. Owned. */
static hqi_point current_input(const join *self) {
    const hqi_points *inputs = &self->inputs;
    return inputs->count ? hqi_point_retain(inputs->items[inputs->count - 1]) : (hqi_point){0};
}

static hqi_point hurry_join(hqi_point point, hqi_haste haste) {
    join *self = join_of(point.source);
    hqi_lock_take(&self->lock);
    const hqi_point input = haste & ~self->haste ? current_input(self) : (hqi_point){0};
    self->haste |= haste;
    hqi_lock_give(&self->lock);
    return input;
}

static void explain_join(hqi_point point, hqi_cause *cause) {
    cause->subject = hqi_format("a join");
    cause->activity = hqi_format("has waited");
    join *self = join_of(point.source);
    cause->since_ns = self->promise.made_ns;
    hqi_lock_take(&self->lock);
    cause->awaited = current_input(self);
    hqi_lock_give(&self->lock);
}

/* One search of a join and the joins among its inputs. */
typedef struct {
    uint64_t number; /* 0 until it has met a nested join, and so taken `searching` */
    join *pending;   /* owned */
} search;

/* Joins can share inputs, so each is searched only once. */
static void search_later(search *s, join *nested) {
    static uint64_t searches;
    if (s->number == 0) {
        uv_mutex_lock(&searching);
        s->number = ++searches;
    }
    if (nested->searched_in == s->number)
        return;
    nested->searched_in = s->number;
    nested->next_to_search = s->pending;
    s->pending = nested;
    hqi_source_retain(&nested->promise.source);
}

static bool search_inputs(search *s, join *self) {
    bool needed = false;
    hqi_point input;
    for (size_t i = 0; !needed && (input = input_at(self, i)).source; i++) {
        if (input.source->type->kind == HQI_SOURCE_JOIN)
            search_later(s, join_of(input.source));
        else
            needed = hqi_point_needs_this_thread(input);
        hqi_point_release(input);
    }
    return needed;
}

static bool join_needs_this_thread(hqi_point point) {
    search s = {0};
    bool needed = search_inputs(&s, join_of(point.source));
    while (s.pending) {
        join *nested = s.pending;
        s.pending = nested->next_to_search;
        needed = needed || search_inputs(&s, nested);
        hqi_source_release(&nested->promise.source);
    }
    if (s.number != 0)
        uv_mutex_unlock(&searching);
    return needed;
}

static void pass_complete_inputs(hqi_follow_up *follow_up, hqi_wakeups *wakeups) {
    join *self = HQI_OWNER(follow_up, join, follow_up);
    hqi_haste haste = HQI_HASTE_NONE;
    hqi_happens_after(follow_up);
    while (self->inputs.count > 0) {
        const hqi_point input = self->inputs.items[self->inputs.count - 1];
        if (!hqi_point_is_complete(input)) {
            hqi_point_hurry(input, haste);
            hqi_happens_before(follow_up); /* another thread may go on from here */
            hqi_point_watch(input, &self->waiter, wakeups);
            return;
        }
        hqi_source_fail(&self->promise.source, 1, hqi_point_failure(input));
        hqi_moment_join(self->promise.source.moment, input.source->moment);
        hqi_happens_before(follow_up);
        hqi_lock_take(&self->lock);
        self->inputs.count--;
        haste = self->haste;
        hqi_lock_give(&self->lock);
        hqi_point_release(input);
    }
    free(self->inputs.items);
    hqi_promise_finish(&self->promise, "join", wakeups);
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

hq_status hqi_join_create(hqi_points *inputs, const char *empty_wait, hqi_point *point) {
    static const hqi_source_type type = {.kind = HQI_SOURCE_JOIN,
                                         .destroy = hqi_promise_destroy,
                                         .explain = explain_join,
                                         .needs_this_thread = join_needs_this_thread,
                                         .hurry = hurry_join};
    join *self = malloc(sizeof *self);
    if (!self) {
        hqi_points_clear(inputs);
        return HQI_OUT_OF_MEMORY("a join");
    }
    reverse_and_compact(inputs);
    *self = (join){
        .waiter.fire = input_completed, .follow_up.run = pass_complete_inputs, .inputs = *inputs};
    *point = hqi_promise_start(&self->promise, &type);
    if (point->source->moment)
        point->source->moment->clock.empty_wait = empty_wait;
    hqi_wakeups wakeups = {0};
    pass_complete_inputs(&self->follow_up, &wakeups);
    hqi_wakeups_flush(&wakeups);
    return HQ_OK;
}

bool hqi_join_list_inputs(hqi_point point, hqi_points *inputs) {
    join *self = join_of(point.source);
    hqi_lock_take(&self->lock);
    const bool has_room = hqi_points_reserve(inputs, self->inputs.count);
    for (size_t i = self->inputs.count; has_room && i-- > 0;)
        inputs->items[inputs->count++] = hqi_point_retain(self->inputs.items[i]);
    hqi_lock_give(&self->lock);
    hqi_happens_after(&self->follow_up);
    return has_room;
}
