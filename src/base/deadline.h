/* Timeouts as points on uv_hrtime's clock. HQ_FOREVER stands for itself and reads no clock. */
#pragma once

#include "base/os.h"

#include <hq/types.h>

static inline uint64_t hqi_deadline(uint64_t timeout_ns) {
    if (timeout_ns == HQ_FOREVER)
        return HQ_FOREVER;
    const uint64_t now = uv_hrtime();
    return timeout_ns < HQ_FOREVER - now ? now + timeout_ns : HQ_FOREVER;
}

static inline uint64_t hqi_time_left(uint64_t deadline) {
    if (deadline == HQ_FOREVER)
        return HQ_FOREVER;
    const uint64_t now = uv_hrtime();
    return deadline > now ? deadline - now : 0;
}

/* How long to sleep between two polls of something that has been pending since `started_ns`: the
 * delay is a small share of the wait, and with the wake-up stays under a millisecond. */
static inline uint64_t hqi_poll_interval(uint64_t started_ns) {
    return hqi_min((uv_hrtime() - started_ns) / 16, 800 * HQI_MICROSECOND);
}
