/* A queue: a timeline, and on an accelerator also a native stream. */
#pragma once

#include "base/process.h"
#include "order/drive.h"
#include "stream/mark.h"
#include "trace/trace.h"

#include <hq/queue.h>

struct hq_queue {
    hqi_timeline timeline;
    hq_device *device;
    hqi_stream *stream; /* owned; NULL on a CPU device */
    bool blocking;
    bool plain; /* neither blocking nor with a stream: work just goes to the pool */

    /* Under the writers' lock. Unless `dirty` or `shared`, all that the queue has been given ends
     * with `last_mark`, or without one, with the timeline. */
    bool shared;
    bool dirty;
    bool closed;           /* released, and takes no more operations */
    bool last_mark_unused; /* hq made it for itself, so a record may stand on it */
    unsigned spare_count;
    hqi_mark *spare_marks; /* owned; made ahead, so that appending one cannot fail */
    hqi_mark *last_mark;   /* owned */

    hqi_failure *orphaned; /* owned, while among the device's orphans */
    hqi_follow_up leaving;
    void *allocation;
};

static inline hq_queue *hqi_queue_of(hqi_timeline *timeline) {
    return HQI_OWNER(timeline, hq_queue, timeline);
}

/* For a step: whether user work is to be left out because of a failure. */
static inline bool hqi_queue_skips(hq_queue *queue) {
    hqi_timeline *timeline = &queue->timeline;
    if (hqi_exiting() && !timeline->failed)
        hqi_timeline_fail_with(timeline, HQ_ERR_CANCELLED, 0, "work was dropped",
                               "the process is exiting");
    if (queue->stream)
        hqi_timeline_fail(timeline, atomic_load(&queue->stream->fault));
    return timeline->failed;
}

/* For a step: unless `status` is HQ_OK, fails the queue with this thread's last error. */
static inline void hqi_queue_fail(hq_queue *queue, hq_status status, const char *what) {
    if (HQI_UNLIKELY(status != HQ_OK))
        hqi_timeline_fail_with(&queue->timeline, status, hq_last_error_code(),
                               hqi_format("%s failed", what).text, hq_last_error());
}

/* For a step: these bracket work on the host. */
static inline uint64_t hqi_queue_trace_start(void) {
    return hqi_tracing() ? uv_hrtime() : 0;
}

static inline void hqi_queue_trace_end(const hq_queue *queue, uint64_t start_ns, const char *name) {
    if (start_ns)
        hqi_trace_add((hqi_trace_entry){queue->timeline.failed ? HQI_TRACE_FAILED : HQI_TRACE_WORK,
                                        queue->timeline.track, 0, start_ns, uv_hrtime()},
                      name);
}
