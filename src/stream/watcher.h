/* A stream with a wanted mark has one watcher: the device's poller, or a thread that sleeps in the
 * runtime. Neither is a worker. The caller holds a reference to the mark. */
#pragma once

#include "stream/mark.h"

/* Has the mark watched until it is complete, from its issue on if it is still held back. */
void hqi_mark_demand(hqi_mark *mark, hqi_haste haste);
