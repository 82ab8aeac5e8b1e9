/* Opening a device on first use, and closing it at a shutdown. */
#pragma once

#include "dev/device.h"

/* Opens the device if need be, and keeps it open until hqi_device_unuse. */
hq_status hqi_device_use(hq_device *device);
void hqi_device_unuse(hq_device *device);

/* Frees the device's caches, and closes it if it has no users. */
void hqi_device_rest(hq_device *device);
