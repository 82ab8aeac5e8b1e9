#include "order/point.h"

#include <stdlib.h>

void hqi_source_fail(hqi_source *source, uint64_t count, hqi_failure *failure) {
    if (!failure || source->failure)
        return;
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
    if (source->type->demand)
        source->type->demand(source);
    hqi_progress_watch(source->progress, waiter, wakeups);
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
