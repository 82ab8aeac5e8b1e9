/* A queue: a timeline, and on an accelerator also a native stream. */
#pragma once

#include "base/process.h"
#include "order/drive.h"
#include "stream/mark.h"
#include "trace/trace.h"

#include <hq/queue.h>

typedef struct hqi_team hqi_team;

/* The *tail* of a queue is the point at which all that it has been given has ended. On a CPU queue
 * that is the timeline's count. On a device queue it depends on these fields, which change under
 * the writers' lock:
 *
 *   closed  shared  dirty  last_mark | the tail is                    | reached by
 *   --------------------------------+--------------------------------+---------------------------
 *   no      no      no     NULL      | the timeline's count           | creation; a drain
 *   no      no      no     a mark    | that mark                      | appending a mark
 *   no      any     yes    any       | a new mark: work lies behind   | device work; a wait that is
 *                                    | the last one                   | native or follows a mark
 *   no      yes     any    any       | a new mark: the user may have  | hq_queue_native or _wrap;
 *                                    | put work on the stream         | never left
 *   yes     any     any    any       | the last mark, or without one  | the last release, once the
 *                                    | the timeline's count           | timeline is idle; final
 *
 * `last_mark_unused` says that hq made the last mark for itself, so one record may stand on it.
 *
 * The user may destroy a wrapped stream once its queue is released and a tail has been seen to end.
 * So such a queue takes no more waits, and only one more mark, even before it is closed. */
struct hq_queue {
    hqi_timeline timeline;
    hq_device *device;
    hqi_stream *stream;       /* owned; NULL on a CPU device */
    _Atomic(hqi_team *) team; /* owned; set by its first parallel loop */
    bool blocking;
    bool never_blocks;
    bool plain; /* not blocking, not checked and with no stream: work is just dispatched */

    /* Under the writers' lock. */
    atomic_bool shared; /* also read before the lock is taken */
    bool dirty;
    bool closed;
    bool last_mark_unused;
    bool last_mark_is_final; /* it was appended while the stream was being given back */
    bool allocates;          /* it has been asked for a temporary */
    unsigned spare_count;
    hqi_awaited *awaited;    /* owned; made by its first allocation that misses the cache */
    hqi_mark *spare_marks;   /* owned; made ahead, so that appending one cannot fail */
    hqi_mark *last_mark;     /* owned */
    hqi_mark *dropped_marks; /* owned; released after unlocking, as that may call the vendor */

    /* Of a shared queue, under the device's `vetting`, from just before its last release. */
    bool releasing;
    atomic_bool unmarkable; /* its stream could take no work then */

    bool failure_passed_on; /* under the device's queues_lock: a barrier has covered it, released */
    hqi_failure *orphaned;  /* owned, while among the device's orphans */
    void *allocation;
};

static inline hq_queue *hqi_queue_of(hqi_timeline *timeline) {
    return HQI_OWNER(timeline, hq_queue, timeline);
}

/* Under the writers' lock, until it has left its device. Whether it is wrapped and released. */
static inline bool hqi_queue_gives_stream_back(const hq_queue *queue) {
    return queue->stream && !queue->stream->owned && atomic_load(&queue->timeline.handles) == 0;
}

/* Under the writers' lock. The borrowed tail, leaving out device work that no mark follows. */
static inline hqi_point hqi_queue_known_tail(const hq_queue *queue) {
    return queue->last_mark ? hqi_mark_point(queue->last_mark) : hqi_timeline_now(&queue->timeline);
}

/* The owned failure of work that a cancel has skipped. */
hqi_failure *hqi_queue_cancellation(hq_queue *queue);

/* For a step: fails the queue with that, unless it has failed. */
void hqi_queue_fail_as_cancelled(hq_queue *queue);

/* The part of hqi_queue_skips that is seldom needed. */
bool hqi_queue_skips_slowly(hq_queue *queue, const char *kind, const char *name);

/* For a step: whether work is to be left out because of a failure or a cancel. If it is the user's
 * code, `kind` says which, and `name` may too. */
static inline bool hqi_queue_skips(hq_queue *queue, const char *kind, const char *name) {
    if (HQI_UNLIKELY(queue->timeline.skip_noted))
        return true;
    return (HQI_UNLIKELY(queue->timeline.failed) || hqi_timeline_is_cancelled(&queue->timeline) ||
            hqi_exiting() || queue->stream) &&
           hqi_queue_skips_slowly(queue, kind, name);
}

/* The part of hqi_queue_fail that is seldom needed. */
void hqi_queue_fail_slowly(hq_queue *queue, hq_status status, const char *what);

/* For a step: unless `status` is HQ_OK, fails the queue with this thread's last error. */
static inline void hqi_queue_fail(hq_queue *queue, hq_status status, const char *what) {
    if (HQI_UNLIKELY(status != HQ_OK))
        hqi_queue_fail_slowly(queue, status, what);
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
