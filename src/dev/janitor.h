/* A device's janitor frees its memory and destroys its streams, one at a time. The vendor's call
 * may wait for the whole device, and so it holds up one thread and no other work. */
#pragma once

#include "dev/device.h"

/* The job runs on the janitor's thread, whatever its venue. Call with no lock held. */
void hqi_janitor_add(hq_device *device, hqi_job *job);

bool hqi_janitor_is_busy(hq_device *device);
