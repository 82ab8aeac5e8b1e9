/* A recording is a point: a count on some progress, and the source that the count belongs to.
 *
 * A source fails at most once, and knows at which count. A promise, a join, a stamp and a mark are
 * sources of a single count. A timeline has one for each span, the stretch between two recovers. */
#pragma once

#include "base/failure.h"
#include "base/text.h"
#include "check/strand.h"
#include "order/frame.h"
#include "order/progress.h"

typedef struct hqi_source hqi_source;

/* Owns a reference to its source where a comment says so. With no source it counts as complete. */
typedef struct hqi_point {
    hqi_source *source;
    uint64_t count;
} hqi_point;

/* What an incomplete point is waiting for, for the hang report. */
typedef struct hqi_cause {
    hqi_label subject;  /* such as `queue "upload"` */
    hqi_label activity; /* such as `runs task "read"` */
    uint64_t since_ns;  /* on the coarse clock; 0 if not known */
    uint64_t backlog;
    hqi_point awaited; /* owned; no source at the root of a chain */
} hqi_cause;

/* How whoever waits for a point would have it hurried. */
typedef enum hqi_haste {
    HQI_HASTE_NONE = 0,
    HQI_HASTE_RUN_FIRST = 1, /* a task syncs it, so the work before it goes ahead of other tasks */
    HQI_HASTE_POLL_HARD =
        2 /* a busy-wait event stands for it, so a driver is asked without pause */
} hqi_haste;

typedef enum hqi_source_kind {
    HQI_SOURCE_SPAN,
    HQI_SOURCE_STAMP,
    HQI_SOURCE_PROMISE,
    HQI_SOURCE_IMPORT,
    HQI_SOURCE_JOIN,
    HQI_SOURCE_MARK,
    HQI_SOURCE_CAPTURED /* see stream/captured.h */
} hqi_source_kind;

typedef struct hqi_source_type {
    hqi_source_kind kind;
    void (*destroy)(hqi_source *source);
    void (*explain)(hqi_point point, hqi_cause *cause);
    /* Optional. Whether the calling thread has to move on before the point can complete. */
    bool (*needs_this_thread)(hqi_point point);
    /* Optional. Hurries what it can, and returns the owned point that has to be hurried in turn. */
    hqi_point (*hurry)(hqi_point point, hqi_haste haste);
    /* Optional, for progress that rises only when someone looks. `poll` looks once and never
     * blocks; `demand` sees to it that someone keeps looking; `block` may sleep until the end. */
    void (*poll)(hqi_source *source);
    void (*demand)(hqi_source *source);
    void (*block)(hqi_source *source);
} hqi_source_type;

struct hqi_source {
    hqi_refs refs;
    const hqi_source_type *type;
    hqi_progress *progress;      /* lives as long as the source */
    _Atomic(uint64_t) failed_at; /* UINT64_MAX until it fails */
    hqi_failure *failure;        /* owned; published by failed_at */
    uint64_t ended_ns;           /* of a single count: when it completed; published by that */
    uint64_t trace_id;           /* of a single count, while tracing */
    hqi_moment *moment;          /* owned; of a single count, while checking */
};

/* While checking, a point on a timeline is a witness, since it needs a moment of its own. Its
 * `failed_at` is 0 with no failure, which sends a reader on to the span. */
typedef struct hqi_witness {
    hqi_source source;
    hqi_source *span; /* owned */
} hqi_witness;

static inline void hqi_source_init(hqi_source *source, const hqi_source_type *type,
                                   hqi_progress *progress) {
    *source = (hqi_source){.refs = 1, .type = type, .progress = progress, .failed_at = UINT64_MAX};
}

static inline hqi_source *hqi_source_retain(hqi_source *source) {
    if (source)
        hqi_refs_add(&source->refs, 1);
    return source;
}

void hqi_source_destroy(hqi_source *source);

HQI_ALWAYS_INLINE void hqi_source_release(hqi_source *source) {
    if (source && hqi_refs_drop(&source->refs))
        hqi_source_destroy(source);
}

/* Drops `count` references in one go. */
static inline void hqi_source_release_many(hqi_source *source, size_t count) {
    if (count > 1)
        atomic_fetch_sub(&source->refs, count - 1);
    hqi_source_release(source);
}

/* Retains `failure`, unless it is NULL or the source has failed already. One thread at a time, and
 * before the progress reaches `count`. */
void hqi_source_fail(hqi_source *source, uint64_t count, hqi_failure *failure);

static inline hqi_point hqi_point_retain(hqi_point point) {
    hqi_source_retain(point.source);
    return point;
}

static inline void hqi_point_release(hqi_point point) {
    hqi_source_release(point.source);
}

/* Tells the thread sanitizer that this thread follows a complete point. */
static inline void hqi_point_follow(hqi_point point) {
    if (hqi_sanitizer_needs_help() && point.source)
        hqi_sanitizer_acquire(hqi_progress_key(point.source->progress, point.count));
}

static inline bool hqi_point_is_complete(hqi_point point) {
    if (point.source && hqi_progress_done(point.source->progress) < point.count)
        return false;
    hqi_point_follow(point);
    return true;
}

/* Like hqi_point_is_complete, but asks the vendor runtime if need be. */
static inline bool hqi_point_poll(hqi_point point) {
    if (hqi_point_is_complete(point))
        return true;
    if (!point.source->type->poll)
        return false;
    point.source->type->poll(point.source);
    return hqi_point_is_complete(point);
}

hqi_failure *hqi_point_failure_slowly(hqi_point point);

/* For a point with a source. True also for every witness. */
static inline bool hqi_point_may_have_failed(hqi_point point) {
    /* Acquire: pairs with hqi_source_fail, which sets `failure` first. */
    const uint64_t failed_at = atomic_load_explicit(&point.source->failed_at, memory_order_acquire);
    return HQI_UNLIKELY(failed_at <= point.count);
}

/* Borrowed from the source. Final once the point is complete. */
static inline hqi_failure *hqi_point_failure(hqi_point point) {
    return point.source && hqi_point_may_have_failed(point) ? hqi_point_failure_slowly(point)
                                                            : NULL;
}

/* Tells the checker that the user has seen the point complete. */
static inline void hqi_point_note_seen(hqi_point point) {
    if (hqi_checking() && point.source && point.source->moment)
        hqi_host_saw(point.source->moment, hqi_running_strand());
}

/* The status of a complete point, as the user is to get it. */
static inline hq_status hqi_point_status(hqi_point point) {
    hqi_point_note_seen(point);
    hqi_point_follow(point);
    hqi_failure *failure = hqi_point_failure(point);
    return failure ? hqi_failure_deliver(failure) : HQ_OK;
}

static inline bool hqi_point_needs_this_thread(hqi_point point) {
    return hqi_thread_may_be_needed() && point.source && point.source->type->needs_this_thread &&
           point.source->type->needs_this_thread(point);
}

/* Sees to it that somebody keeps looking whether the point, which has a source, is complete. */
static inline void hqi_point_demand(hqi_point point) {
    if (point.source->type->demand)
        point.source->type->demand(point.source);
}

/* Fires the waiter, whose `fire` is set, once the point is complete. The waiter's own reference
 * keeps the point alive for this call: what it asks for in `wakeups` happens only afterwards. */
void hqi_point_watch(hqi_point point, hqi_waiter *waiter, hqi_wakeups *wakeups);

/* Passes the haste down the chain of what the point is waiting for. */
void hqi_point_hurry(hqi_point point, hqi_haste haste);

/* A growing array of owned points. Starts as all zeroes. */
typedef struct hqi_points {
    hqi_point *items;
    size_t count;
    size_t capacity;
} hqi_points;

/* Makes room for `extra` more; false if memory runs out. */
bool hqi_points_reserve(hqi_points *points, size_t extra);

/* Releases them all and frees the array. */
void hqi_points_clear(hqi_points *points);
