/* A back end with CUDA's shape and no threads: events are polled, streams wait natively, and a
 * stream is only the time at which its work ends. It stands in for a device so that hq's own delay
 * and CPU use can be measured. It gives no figure for any device. */
#pragma once

#include "bench.h"

hq_device *stand_in_open(void);

/* Launches a kernel that lasts `ns`, and gives the now_ns() at which it ends. The queue must have
 * nothing held back. */
double stand_in_launch(hq_queue *queue, double ns);

/* Work given during a hold stays pending until the hold ends. */
void stand_in_hold(bool held);
