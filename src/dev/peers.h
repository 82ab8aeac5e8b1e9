/* Which devices can copy straight to and from each other's memory. */
#pragma once

#include "dev/device.h"

/* Whether the copy entries of `device` take memory of `peer`, another device. Both must be in use.
 * Asks the runtime the first time, so call with no lock held. */
bool hqi_peers_connect(hq_device *device, const hq_device *peer);

/* For a device that is being closed, which ends its access and the access to it. */
void hqi_peers_forget(hq_device *device);
