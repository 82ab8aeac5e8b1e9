/* An event: a shared slot for one point. */
#pragma once

#include "base/process.h"
#include "dev/device.h"
#include "stream/captured.h"

#include <hq/event.h>

struct hq_event {
    hqi_refs refs;
    unsigned flags;
    hqi_lock lock;
    _Atomic(hq_device *) device; /* set once, under lock */
    hqi_point point;             /* under lock; owned; no source without a recording */
};

/* The current recording, owned. */
static inline hqi_point hqi_event_snapshot(hq_event *event) {
    hqi_lock_take(&event->lock);
    const hqi_point point = hqi_point_retain(event->point);
    hqi_lock_give(&event->lock);
    hqi_happens_after(event);
    return point;
}

/* The same for a call that needs it to complete, which a captured one never does. */
static inline hq_status hqi_event_snapshot_to_watch(hq_event *event, hqi_point *point) {
    *point = hqi_event_snapshot(event);
    const hq_status status = hqi_captured_refuse(*point);
    if (status != HQ_OK)
        hqi_point_release(*point);
    return status;
}

/* How the wait flag asks for a recording to be hurried. */
static inline hqi_haste hqi_event_haste(const hq_event *event) {
    return event->flags & HQ_EVENT_BLOCKING_SYNC ? HQI_HASTE_NONE : HQI_HASTE_POLL_HARD;
}

/* Checks that none of the events is NULL. */
hq_status hqi_events_check(const char *call, hq_event *const *events, size_t count);
