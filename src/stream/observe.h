/* A thread that wants a mark asks the runtime itself. The caller holds a reference to the mark. */
#pragma once

#include "stream/mark.h"

/* Asks the runtime once, without blocking. Leaves to the watcher what cannot be settled so. */
void hqi_mark_poll(hqi_mark *mark);

/* Sleeps in the runtime until the mark has ended, where that is possible; else returns at once. */
void hqi_mark_block(hqi_mark *mark);
