/* A user's thread waits: the timeout, the check for waiting on oneself, the trace and the alarm. */
#pragma once

#include "dev/device.h"
#include "order/await.h"
#include "order/signal.h"

/* One call by the user, which may wait several times. The last fields start as zeroes. */
typedef struct hqi_sync {
    const char *call;
    uint64_t timeout_ns;
    bool busy; /* polls throughout */
    bool started;
    uint64_t started_ns; /* only read from the clock if something needs it */
    uint64_t deadline;
    uint64_t alarm; /* when to print the hang report */
} hqi_sync;

/* HQ_OK once points[*index] is complete, whatever its own status. */
hq_status hqi_sync_any(hqi_sync *sync, const hqi_point *points, size_t count, size_t *index);

static inline hq_status hqi_sync_point(hqi_sync *sync, hqi_point point) {
    size_t index = 0;
    return hqi_sync_any(sync, &point, 1, &index);
}

/* Waits for an owned point, releases it, and gives its status. */
static inline hq_status hqi_sync_and_release(hqi_sync *sync, hqi_point point) {
    hq_status status = hqi_sync_point(sync, point);
    if (status == HQ_OK)
        status = hqi_point_status(point);
    hqi_point_release(point);
    return status;
}

/* Waits without a timeout for a signal that comes before `point` completes. */
void hqi_sync_signal(hqi_sync *sync, hqi_signal *signal, hqi_point point);

/* Starts the timeout, unless it runs already, and returns the deadline. */
uint64_t hqi_sync_deadline(hqi_sync *sync);

/* For a call that polls by itself: prints the hang report if it is time. */
void hqi_sync_check_alarm(hqi_sync *sync);

/* The kind of mark that suits it. The runtime's own sleep cannot be given a timeout. */
static inline hqi_native_kind hqi_sync_native_kind(const hqi_sync *sync) {
    return sync->timeout_ns == HQ_FOREVER ? HQI_NATIVE_SLEEPING : HQI_NATIVE_PLAIN;
}

hq_status hqi_sync_timed_out(const hqi_sync *sync);
hq_status hqi_sync_deadlock(const hqi_sync *sync, hqi_point point);
