/* A device's native events. Only failed ones are destroyed before a shutdown, so a steady flow
 * creates none. */
#pragma once

#include "dev/device.h"

/* Whether an event of that kind comes from `event_create_sleeping` on this device. */
static inline bool hqi_native_sleeps(const hq_device *device, hqi_native_kind kind) {
    const hq_backend *table = &device->backend->table;
    return (kind & HQI_NATIVE_SLEEPING) && table->event_create_sleeping && table->event_create &&
           table->event_sync;
}

/* Within a scope. False if the device allows no more events, or cannot make one. Where each record
 * makes its own event, `*event` stays NULL. */
bool hqi_event_pool_take(hq_device *device, const hq_backend_site *site, hqi_native_kind kind,
                         void **event);

/* For an event that is complete, or was never recorded. Accepts NULL. */
void hqi_event_pool_give(hq_device *device, hqi_native_kind kind, void *event);

/* The same for one that must not be used again. */
void hqi_event_pool_discard(hq_device *device, hqi_native_kind kind, void *event);

void hqi_event_pool_empty(hq_device *device);
