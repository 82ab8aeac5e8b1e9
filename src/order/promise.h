/* Recordings that the host makes: promises and joins. */
#pragma once

#include "order/point.h"

struct hq_promise {
    hqi_source source;
    hqi_progress progress;
    uint64_t made_ns; /* on the coarse clock */
};

/* Has two references: the owned point, and one that completing it drops. NULL without memory. */
hq_promise *hqi_promise_create(hqi_point *point);

/* Makes an owned point that completes when all inputs have. Takes them over, also on error. */
hq_status hqi_join_create(hqi_points *inputs, hqi_point *point);
