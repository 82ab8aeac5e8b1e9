/* Operations on all of a device's queues. Each locks them all, reserves on all, and only then
 * appends, so it takes effect everywhere or nowhere, and two of them never interleave. */
#pragma once

#include "dev/device.h"
#include "queue/sync.h"
#include "queue/wait.h"

/* Makes all the device's queues wait, or none. */
hq_status hqi_device_wait(hq_device *device, hqi_point point, hqi_wait_kind kind);

/* Makes an owned point at which all work given to the device so far has ended. */
hq_status hqi_device_join(hq_device *device, hqi_point *point);

/* Waits for all work given to the device so far, and ignores how it ended. */
hq_status hqi_device_drain(hq_device *device, hqi_sync *sync);

/* Whether any queue is known to have work. */
bool hqi_device_is_busy(hq_device *device);
