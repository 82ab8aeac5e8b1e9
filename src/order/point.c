#include "order/point.h"

#include <stdlib.h>

void hqi_source_destroy(hqi_source *source) {
    hqi_failure_release(source->failure);
    hqi_moment_release(source->moment);
    source->type->destroy(source);
}

hqi_failure *hqi_point_failure_slowly(hqi_point point) {
    if (point.source->failure)
        return point.source->failure;
    return hqi_point_failure(
        (hqi_point){HQI_OWNER(point.source, hqi_witness, source)->span, point.count});
}

void hqi_source_fail(hqi_source *source, uint64_t count, hqi_failure *failure) {
    if (!failure || source->failure)
        return;
    if (hqi_checking())
        hqi_failure_track(failure);
    source->failure = hqi_failure_retain(failure);
    atomic_store(&source->failed_at, count);
}

void hqi_point_watch(hqi_point point, hqi_waiter *waiter, hqi_wakeups *wakeups) {
    hqi_source *source = point.source;
    waiter->count = point.count;
    if (!source) {
        waiter->ticket = 0;
        waiter->fire(waiter, wakeups);
        return;
    }
    hqi_point_demand(point);
    hqi_progress_watch(source->progress, waiter, wakeups);
}

/* A source that has been hurried before returns no point, so a cycle ends the walk too. */
void hqi_point_hurry(hqi_point point, hqi_haste haste) {
    if (haste == HQI_HASTE_NONE)
        return;
    hqi_point_retain(point);
    while (!hqi_point_is_complete(point) && point.source->type->hurry) {
        const hqi_point next = point.source->type->hurry(point, haste);
        /* Each of a queue's waits has a flag of its own. */
        if (point.source->type->kind == HQI_SOURCE_SPAN)
            haste &= ~(unsigned)HQI_HASTE_POLL_HARD;
        hqi_point_release(point);
        point = next;
    }
    hqi_point_release(point);
}

bool hqi_points_reserve(hqi_points *points, size_t extra) {
    if (extra <= points->capacity - points->count)
        return true;
    if (extra > SIZE_MAX / 4 / sizeof(hqi_point))
        return false;
    const size_t capacity = 2 * points->count + extra;
    hqi_point *items = realloc(points->items, capacity * sizeof *items);
    if (!items)
        return false;
    points->items = items;
    points->capacity = capacity;
    return true;
}

void hqi_points_clear(hqi_points *points) {
    for (size_t i = 0; i < points->count; i++)
        hqi_point_release(points->items[i]);
    free(points->items);
    *points = (hqi_points){0};
}
