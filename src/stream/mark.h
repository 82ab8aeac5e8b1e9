/* A mark: a native event at some count of a device queue's timeline, and waits for one. */
#pragma once

#include "stream/stream.h"

struct hqi_mark {
    hqi_source source;
    hqi_stream *stream; /* owned */
    hqi_point position; /* owned: where on its queue's timeline; no source for a wrapped event */
    void *native;       /* NULL if none could be had; then the whole stream is awaited instead */
    hqi_native_kind kind;
    hqi_haste timing_haste; /* of its event, for when the host has to time it */
    bool host_timed;        /* watched from its issue on, so that `ended_ns` is when it ended */
    atomic_bool issued;     /* publishes `native` and `issued_ns` */
    uint64_t issued_ns;     /* on the coarse clock */
    char *traced;           /* owned; names the work since the previous mark, while tracing */
    hqi_mark *next_dropped; /* under its queue's lock */

    /* The observer's, once the mark is found to have ended with its verdict still out. */
    atomic_bool awaits_verdict;
    unsigned work_count; /* the stream's, at that time */

    /* Under the stream's lock once issued. */
    bool wanted;
    bool polled_hard;
    bool held; /* the pending list has a reference */
    hqi_mark *next;
    hqi_points waits; /* native waits before it, which complete first; see hqi_wait_failure */
    size_t waits_passed;
};

static inline hqi_point hqi_mark_point(hqi_mark *mark) {
    return (hqi_point){&mark->source, mark->position.count};
}

/* For a source that is known to be a mark's. */
static inline hqi_mark *hqi_source_mark(hqi_source *source) {
    return HQI_OWNER(source, hqi_mark, source);
}

/* Whether the runtime has ended it; see settle.h. */
static inline bool hqi_mark_is_seen(const hqi_mark *mark) {
    return mark->position.count <= atomic_load(&mark->stream->seen);
}

/* NULL if the point is not a mark's. */
static inline hqi_mark *hqi_mark_of(hqi_point point) {
    return point.source && point.source->type->kind == HQI_SOURCE_MARK
               ? hqi_source_mark(point.source)
               : NULL;
}

/* A native wait is kept as its mark's point, but with a count of 0 if it inherits no failure. It is
 * kept even then, since a stream that has faulted reports its later marks without passing it. */
static inline bool hqi_wait_is_over(hqi_point wait) {
    return hqi_point_is_complete(hqi_mark_point(hqi_source_mark(wait.source)));
}

static inline hqi_failure *hqi_wait_failure(hqi_point wait) {
    return wait.count > 0 ? hqi_point_failure(wait) : NULL;
}

/* Where on a queue's timeline the point lies. No source if it is on none. */
static inline hqi_point hqi_point_position(hqi_point point) {
    const hqi_source_kind kind = point.source->type->kind;
    if (kind == HQI_SOURCE_MARK)
        return hqi_mark_of(point)->position;
    return kind == HQI_SOURCE_SPAN || kind == HQI_SOURCE_STAMP ? point : (hqi_point){0};
}

/* Whether the device's clock times it. It must be issued. */
bool hqi_mark_has_device_time(const hqi_mark *mark);

/* Whether both are timed by the clock of one device. They must be complete. */
bool hqi_marks_share_clock(const hqi_mark *a, const hqi_mark *b);

/* Whether the runtime has yet to end it, and cannot be asked about it just now. */
bool hqi_mark_is_hidden(const hqi_mark *mark);

/* The owned mark for a watcher to ask about next; NULL ends the watch. */
hqi_mark *hqi_stream_next_wanted(hqi_stream *stream, bool will_block);

/* Whether the vendor could make a stream of this device wait for that mark. */
bool hqi_device_can_wait(const hq_device *device, const hqi_mark *mark);

/* The same for one stream, which may have other traits than its device. */
bool hqi_stream_can_wait(const hqi_stream *stream, const hqi_mark *mark);

/* The issuer's. False if the wait has to be done on the host after all. `inherits` says whether the
 * mark's failure is to be the stream's. */
bool hqi_stream_wait(hqi_stream *stream, hqi_mark *mark, bool inherits);
