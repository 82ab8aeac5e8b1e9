/* A recording that is completed by hand. */
#pragma once

#include "order/point.h"

struct hq_promise {
    hqi_source source;
    hqi_progress progress;
    uint64_t made_ns; /* on the coarse clock */
};

/* Has two references: the owned point, and one that completing it drops. NULL without memory. */
hq_promise *hqi_promise_create(hqi_point *point);

/* For a source that is built on a promise, and so begins with one. */
hqi_point hqi_promise_start(hq_promise *promise, const hqi_source_type *type);
void hqi_promise_finish(hq_promise *promise, const char *kind, hqi_wakeups *wakeups);
void hqi_promise_destroy(hqi_source *source);

/* Makes an owned point that is complete. Either argument may be NULL. No source without memory. */
hqi_point hqi_complete_point(hqi_failure *failure, const hqi_moment *moment);
