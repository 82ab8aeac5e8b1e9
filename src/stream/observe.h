/* Turning native completion into progress. The caller holds a reference to the mark. */
#pragma once

#include "stream/mark.h"

/* Asks the runtime once, without blocking. Leaves to the watcher what cannot be settled so. */
void hqi_mark_poll(hqi_mark *mark);

/* Sleeps in the runtime until the mark has ended, where that is possible; else returns at once. */
void hqi_mark_block(hqi_mark *mark);

/* Has the stream's watcher, a job in the pool, follow the mark until it is complete. */
void hqi_mark_demand(hqi_mark *mark);
