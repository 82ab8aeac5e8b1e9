/* A thread waits for points. */
#pragma once

#include "order/point.h"

typedef enum hqi_await_mode {
    HQI_AWAIT_BUSY, /* polls throughout */
    HQI_AWAIT_SLEEP /* polls briefly, then sleeps */
} hqi_await_mode;

/* Waits until one of the points is complete and stores its position; else the deadline has passed,
 * and that is `count`. The only error is lack of memory, which cannot befall a single point. */
hq_status hqi_await_any(const hqi_point *points, size_t count, hqi_await_mode mode,
                        uint64_t deadline, size_t *index);
