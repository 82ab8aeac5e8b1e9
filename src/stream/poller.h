/* A device's poller: one job that watches any number of its streams by asking the runtime about
 * each one's oldest wanted mark. It runs no user code, and ends when no stream is left.
 * tests/model/poller.pml checks that no wanted mark is forgotten. */
#pragma once

#include "stream/stream.h"

/* Takes over the watch of the stream. If it comes to a mark that only a blocking call can settle,
 * it passes the watch on by dispatching the stream's job. */
void hqi_poller_add(hqi_stream *stream);

/* Tells the poller that a stream is now to be polled without a pause. */
void hqi_poller_nudge(hq_device *device);
