/* An orphan is a released queue whose work has ended with a failure that no call has returned. */
#pragma once

#include "queue/queue.h"

/* Takes a released queue off its device's list, and with it the reference to its last span.
 * `failure` is how its work ended. */
void hqi_queue_leave_device(hq_queue *queue, hqi_failure *failure);

/* Delivers one failure that an orphan has left behind, if there is any. */
hq_status hqi_orphans_deliver(hq_device *device);

void hqi_orphans_clear(hq_device *device);
