/* Finding out, and remembering, that a fault has ruined a device's context. */
#pragma once

#include "dev/device.h"

/* Makes the remembered fault this thread's last error. */
hq_status hqi_device_deliver_ruin(hq_device *device);

/* Turns a success into the device's fault if it is known to be ruined. Makes no vendor call. */
static inline hq_status hqi_device_unless_ruined(hq_device *device, hq_status status) {
    return status == HQ_OK && HQI_UNLIKELY(atomic_load(&device->ruined))
               ? hqi_device_deliver_ruin(device)
               : status;
}

/* For a device that is in use: asks the runtime, unless the answer is known. */
hq_status hqi_device_examine(hq_device *device);

/* Does that if the vendor's code gives a reason to. Replaces this thread's last error. */
void hqi_device_suspect(hq_device *device, int code);
