#include "order/point.h"

#include <stdlib.h>

void hqi_span_fail(hqi_span *span, uint64_t count, hqi_failure *failure) {
    if (!failure || span->failure)
        return;
    span->failure = hqi_failure_retain(failure);
    atomic_store(&span->failed_at, count);
}

void hqi_point_watch(hqi_point point, hqi_waiter *waiter, hqi_wakeups *wakeups) {
    hqi_span *span = point.span;
    waiter->count = point.count;
    if (!span) {
        waiter->ticket = 0;
        waiter->fire(waiter, wakeups);
        return;
    }
    if (span->type->demand)
        span->type->demand(span);
    hqi_progress_watch(span->progress, waiter, wakeups);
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
