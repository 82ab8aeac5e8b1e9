/* A native stream, and what hq knows of its progress.
 *
 * A device queue has two counters. Its timeline's says what has been *issued* to the driver; its
 * stream's says what has *completed*, and moves from mark to mark. A mark is a recording: a native
 * event at some count of the timeline. Nothing watches marks until somebody needs one.
 *
 * Lock order: observer, then custody or lock, then the progress's. No vendor call is made under
 * `lock`. */
#pragma once

#include "dev/device.h"
#include "order/awaited.h"

typedef struct hqi_mark hqi_mark;

typedef struct hqi_stream {
    hqi_refs refs; /* its queue, its marks and its watcher; so it outlives its native events */
    hq_device *device;
    hq_backend_site site;
    bool owned;
    atomic_bool shared;           /* the user holds it, and may put work on it unseen */
    atomic_uint work_count;       /* launches, copies and fills issued; wraps around */
    _Atomic(uint64_t) first_work; /* the counts of those since it was last known to be idle */
    _Atomic(uint64_t) last_work;
    hqi_progress completed;
    hqi_job job; /* its watcher's, and in the end the one that destroys the native stream */
    uint64_t fresh_until_ns; /* the poller's */

    hqi_points waits;      /* the issuer's: marks awaited natively since the last own mark */
    size_t waits_to_prune; /* the issuer's */
    hqi_awaited awaited;   /* the issuer's: natively, at any time */

    /* Held while the runtime is asked, so that a fault which it reports once is not lost. */
    uv_mutex_t observer;
    _Atomic(uint64_t) seen; /* the runtime has ended the marks up to here */
    uv_mutex_t custody;     /* see hqi_stream_needs_custody */

    hqi_lock lock;
    hqi_mark *oldest; /* under lock, like the next five: issued, not complete */
    hqi_mark *newest;
    size_t pending;
    size_t pending_to_poll;
    uint64_t wanted; /* the latest issued mark that somebody sleeps on */
    bool watched;
    _Atomic(uint64_t) hard_until; /* written under lock: the latest mark to poll without a pause */
    _Atomic(hqi_failure *) fault; /* owned; set under lock, cleared by the issuer in a drain */

    /* While tracing; the observer's. */
    uint32_t track;
    void *anchor; /* a timing event, and the host's time when it was recorded */
    uint64_t anchor_ns;
    uint64_t previous_mark_ns;
} hqi_stream;

typedef enum hqi_stream_origin {
    HQI_STREAM_NORMAL,
    HQI_STREAM_URGENT,
    HQI_STREAM_WRAPPED,
    HQI_STREAM_NONE /* only the home of a wrapped event */
} hqi_stream_origin;

hq_status hqi_stream_create(hq_device *device, hqi_stream_origin origin, void *wrapped,
                            hqi_stream **out);
void hqi_stream_release(hqi_stream *stream);

static inline const hq_backend *hqi_stream_table(const hqi_stream *stream) {
    return &stream->device->backend->table;
}

/* Whether a thread can sleep in the runtime until an event is complete. */
static inline bool hqi_stream_can_block(const hqi_stream *stream) {
    const hq_backend *table = hqi_stream_table(stream);
    return !table->event_query ||
           (table->event_sync && !(stream->site.traits & HQ_BACKEND_SYNC_SPINS));
}

/* The issuer's. Relaxed: they have one writer, and publish nothing. */
static inline void hqi_stream_count_work(hqi_stream *stream, const hqi_timeline *timeline) {
    const unsigned count = atomic_load_explicit(&stream->work_count, memory_order_relaxed);
    atomic_store_explicit(&stream->work_count, count + 1, memory_order_relaxed);
    if (atomic_load(&stream->last_work) <= hqi_progress_done(&stream->completed))
        atomic_store_explicit(&stream->first_work, timeline->done + 1, memory_order_relaxed);
    atomic_store_explicit(&stream->last_work, timeline->done + 1, memory_order_relaxed);
}

/* The user may destroy a wrapped stream as soon as its last mark is seen, and some runtimes look at
 * the stream whenever one of its events is used. There `seen` rises only under `custody`, which a
 * thread other than the observer holds while it uses an unseen mark. */
static inline bool hqi_stream_needs_custody(const hqi_stream *stream) {
    return (stream->site.traits & HQ_BACKEND_BLIND_IN_CAPTURE) && !stream->owned &&
           stream->site.stream;
}

static inline void hqi_stream_take_custody(hqi_stream *stream) {
    if (hqi_stream_needs_custody(stream))
        uv_mutex_lock(&stream->custody);
}

static inline void hqi_stream_give_custody(hqi_stream *stream) {
    if (hqi_stream_needs_custody(stream))
        uv_mutex_unlock(&stream->custody);
}

/* Whether its events cannot be asked about just now. */
bool hqi_stream_is_blind(hqi_stream *stream);

/* The issuer's. The wait may draw the stream into the event's capture. */
hq_status hqi_stream_wait_for_captured(hqi_stream *stream, void *event);

/* A watch has a reference to the stream. hqi_stream_next_wanted says when to end it. */
void hqi_stream_begin_watch(hqi_stream *stream);
void hqi_stream_end_watch(hqi_stream *stream);

/* Whether a shared stream can take work now. */
hq_status hqi_stream_check(hqi_stream *stream);

/* Whether the vendor lets a site use that device's events and pinned memory. */
static inline bool hqi_site_reaches(const hq_device *own, const hq_backend_site *site,
                                    const hq_device *device) {
    return device == own ||
           (device->backend == own->backend && (site->traits & HQ_BACKEND_CROSS_DEVICE_WAIT));
}

static inline bool hqi_stream_reaches(const hqi_stream *stream, const hq_device *device) {
    return hqi_site_reaches(stream->device, &stream->site, device);
}

/* The issuer's, with no mark pending: the timeline has taken the fault over. */
void hqi_stream_clear_fault(hqi_stream *stream);
