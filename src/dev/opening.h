/* Opening a device on first use, and closing it at a shutdown. */
#pragma once

#include "dev/device.h"

/* Opens the device if need be, and keeps it open until hqi_device_unuse. */
hq_status hqi_device_use(hq_device *device);
void hqi_device_unuse(hq_device *device);

/* The same for an accelerator that is open already; false if it is not. */
bool hqi_device_use_if_open(hq_device *device);

/* Both under the back end's mutex: the two halves of opening the application's context. */
hq_status hqi_backend_adopt(const hqi_backend *backend, void *context, void *native_device,
                            hq_backend_site *site);
void hqi_device_settle_in(hq_device *device, hq_backend_site site);

/* Frees the device's caches, and closes it if it has no users. */
void hqi_device_rest(hq_device *device);
