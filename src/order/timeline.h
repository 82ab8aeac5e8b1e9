/* A list of operations that run one at a time, in order, on whichever thread is driving it.
 *
 * A timeline is idle or active. The writer who finds it idle makes it active and owns it: it drives
 * it, or dispatches its job. Ownership then passes from thread to thread, through that job,
 * a waiter or a turn, until a driver finds the list empty under the writers' lock and makes it idle
 * again. So it never runs twice at once, and nothing is left behind; tests/model/timeline.pml
 * checks both.
 *
 * Lock order: a device's queues, then writers' locks in that list's order, then an event. The
 * activity lock, and under it a progress's lock, are taken last. No user code runs under any of
 * them. */
#pragma once

#include "base/list.h"
#include "base/os.h"
#include "order/ops.h"
#include "order/point.h"

#define HQI_MAX_PENDING (UINT64_C(1) << 24)

typedef struct hqi_sized_op {
    hqi_op op;
    size_t size;
} hqi_sized_op;

/* Hands the timeline to a chosen thread for one operation. */
typedef struct hqi_turn {
    /* Passes ownership on; its receiver calls hqi_timeline_drive or dispatches the job. */
    void (*begin)(struct hqi_turn *turn, hqi_wakeups *wakeups);
    const char *activity;
    uint64_t count; /* of that operation */
    int thread_id;  /* non-zero: the timeline cannot pass `count` while that thread waits */
    hqi_link link;  /* under the writers' lock, if thread_id is set */
} hqi_turn;

typedef struct hqi_timeline_type {
    /* With no lock held, just before what may be the last handle is dropped. */
    void (*releasing)(hqi_timeline *timeline);
    /* Under the writers' lock, with no handle or operation left. May append last operations, for
     * which there is room, and returns whether it did. */
    bool (*finish)(hqi_timeline *timeline);
    /* No more operations will come. Drops the reference to `given_span`, sooner or later. */
    void (*retire)(hqi_timeline *timeline);
    void (*destroy)(hqi_timeline *timeline);
    /* Under the writers' lock. The borrowed point at which its work is known to end. */
    hqi_point (*known_tail)(const hqi_timeline *timeline);
} hqi_timeline_type;

/* How a timeline is run. Fixed from its start. */
typedef struct hqi_timeline_traits {
    hqi_venue home; /* where its tasks run */
    bool keeps_seat;
    bool has_stream;
    bool lingers; /* a worker that runs it dry polls for more before it goes idle */
} hqi_timeline_traits;

/* References to a source that have yet to be dropped, all in one go. */
typedef struct hqi_debt {
    hqi_source *source;
    size_t count;
} hqi_debt;

struct hqi_timeline {
    /* The writers', under lock. */
    _Alignas(HQI_CACHE_LINE) hqi_lock lock;
    bool active;
    bool retired;
    atomic_bool has_claims; /* whether `claims` is worth taking the lock for */
    atomic_uint handles;    /* falls to 0 only under lock; a running task may raise it again */
    hqi_op_writer writer;
    uint64_t given;
    uint64_t room_until;      /* `given` may rise to this without a look at the progress */
    hqi_source *given_span;   /* owned */
    uint32_t waits_unchecked; /* how many more to append without a look at their source */
    uint32_t last_wait;       /* the low bits of `given` after the latest wait */

    /* Every later span holds a reference to the first, whose end is the timeline's. Its reference
     * count ends the writers' cache line, and the part that others read begins the next. */
    hqi_source first_span;
    const hqi_timeline_type *type;

    /* The owner's. */
    _Alignas(HQI_CACHE_LINE) hqi_op_reader reader;
    uint64_t done;
    hqi_job job;
    bool failed;     /* `span` has; a copy that shares no cache line with its reference count */
    bool skip_noted; /* the hang report knows that the failure has skipped work */
    atomic_bool records_waits; /* a writer has made a point of the end of a wait; never cleared */
    hqi_timeline_traits traits;

    /* What it is doing, for the hang report. The owner writes. */
    _Alignas(HQI_CACHE_LINE) _Atomic(const char *) activity;
    _Atomic(uint64_t) activity_since_ns;
    hqi_lock activity_lock;
    bool may_give_up;       /* under activity_lock: `awaited` is a wait that a cancel ends */
    const char *task_name;  /* under activity_lock; the user's, while the task runs */
    hqi_point awaited;      /* under activity_lock; borrowed from the parked operation or a sync */
    char *name;             /* under activity_lock; NULL for the default */
    uint64_t awaited_until; /* under activity_lock; a task syncs this count */

    _Alignas(HQI_CACHE_LINE) hqi_progress progress;
    _Atomic(uint64_t) cancelled_until; /* written under the writers' lock; only rises */

    _Alignas(HQI_CACHE_LINE) hqi_waiter waiter;
    hqi_debt debts[2]; /* the owner's; the newer first */

    hqi_follow_up follow_up; /* the owner's, once the waiter has fired */
    hqi_source *span;   /* the owner's; borrowed from given_span, or the recover that will end it */
    uint64_t parked_ns; /* the owner's, while tracing */
    hqi_signal_mask blocked_signals; /* of its tasks, if its home is the I/O crew */

    uint32_t track;      /* while tracing */
    hqi_strand *strand;  /* owned; while checking */
    hqi_source *witness; /* owned, under the writers' lock: the latest, so that it can be lent */

    hqi_list claims;            /* under the writers' lock: the turns with a thread_id */
    const char *default_prefix; /* the default name is PREFIX/qSERIAL */
    uint64_t serial;
    hqi_link link; /* in its device's list, under that list's lock */
    hqi_op_store store;
};

_Static_assert(offsetof(hqi_timeline, first_span.type) == HQI_CACHE_LINE || sizeof(size_t) < 8,
               "see first_span");

/* For a span, stamp or witness. */
static inline hqi_timeline *hqi_span_timeline(const hqi_source *span) {
    return HQI_OWNER(span->progress, hqi_timeline, progress);
}

/* On memory that is zeroed up to the store, which comes last. Starts with one handle. */
void hqi_timeline_init(hqi_timeline *timeline, const hqi_timeline_type *type,
                       hqi_timeline_traits traits, hqi_job_fn run, bool urgent);

/* --- Writers, under the lock --- */

hq_status hqi_timeline_reserve_slowly(hqi_timeline *timeline, uint64_t count, size_t size);

/* Makes room for `count` operations of `size` bytes in all, so that appending cannot fail. */
static inline hq_status hqi_timeline_reserve(hqi_timeline *timeline, uint64_t count, size_t size) {
    if (HQI_UNLIKELY(timeline->given + count > timeline->room_until ||
                     (size_t)(timeline->writer.limit - timeline->writer.slot) < size))
        return hqi_timeline_reserve_slowly(timeline, count, size);
    return HQ_OK;
}

/* Where to write the next operation, all but its first word. */
static inline hqi_op *hqi_timeline_slot(const hqi_timeline *timeline) {
    return (hqi_op *)timeline->writer.slot;
}

static inline void hqi_timeline_append(hqi_timeline *timeline, const hqi_op_type *type,
                                       size_t size) {
    /* First, so that the operation's own code finds it counted: see below. */
    __atomic_store_n(&timeline->given, timeline->given + 1, __ATOMIC_RELAXED);
    hqi_ops_publish(&timeline->writer, type, size);
}

/* With no lock: covers all that this thread can know to have been given. The point is borrowed, and
 * says nothing of failures. Relaxed: it publishes nothing. */
static inline hqi_point hqi_timeline_so_far(hqi_timeline *timeline) {
    return (hqi_point){&timeline->first_span, __atomic_load_n(&timeline->given, __ATOMIC_RELAXED)};
}

/* After appending, if anything. True if the caller has become the owner. */
static inline bool hqi_timeline_activate(hqi_timeline *timeline) {
    if (timeline->active || timeline->given == timeline->done)
        return false;
    timeline->active = true;
    return true;
}

/* All that has been given so far; borrowed. */
static inline hqi_point hqi_timeline_now(const hqi_timeline *timeline) {
    return (hqi_point){timeline->given_span, timeline->given};
}

hqi_point hqi_timeline_witness(hqi_timeline *timeline);

/* The same, for a point that will be waited for. It is lent until the next call. */
static inline hqi_point hqi_timeline_record(hqi_timeline *timeline) {
    if (HQI_UNLIKELY(timeline->last_wait == (uint32_t)timeline->given) && timeline->given > 0 &&
        !atomic_load(&timeline->records_waits))
        atomic_store(&timeline->records_waits, true);
    return hqi_checking() ? hqi_timeline_witness(timeline) : hqi_timeline_now(timeline);
}

/* For a source that is about to be appended: gives it its moment. */
static inline void hqi_timeline_date(const hqi_timeline *timeline, hqi_source *source) {
    if (hqi_checking() && timeline->strand)
        source->moment = hqi_strand_record(timeline->strand, timeline->given);
}

/* For a wait that needs no operation, as its point is complete. The thread sanitizer still has to
 * hear that later work follows that point. */
static inline void hqi_timeline_omit_wait(const hqi_timeline *timeline, hqi_point point) {
    hqi_point_follow(point);
    hqi_happens_before(&timeline->given);
}

/* Starts a new span; `span` comes from hqi_timeline_new_span. */
enum { HQI_RECOVER_SIZE = HQI_OP_SIZE(2 * sizeof(void *)) };
void hqi_timeline_append_recover(hqi_timeline *timeline, hqi_source *span);

/* --- The owner --- */

/* Whether a cancel covers the current operation. Also for those who run a part of that. */
static inline bool hqi_timeline_is_cancelled(const hqi_timeline *timeline) {
    return HQI_UNLIKELY(atomic_load(&timeline->cancelled_until) > timeline->done);
}

/* Fails the current operation, unless `failure` is NULL or an earlier one has failed. */
static inline void hqi_timeline_fail(hqi_timeline *timeline, hqi_failure *failure) {
    if (HQI_UNLIKELY(failure)) {
        hqi_source_fail(timeline->span, timeline->done + 1, failure);
        timeline->failed = true;
    }
}

/* An owned failure that says "WHAT on queue NAME: DETAIL". For any thread. */
hqi_failure *hqi_timeline_failure(hqi_timeline *timeline, hq_status status, int code,
                                  const char *what, const char *detail);

/* Fails the current operation with such a one. */
void hqi_timeline_fail_with(hqi_timeline *timeline, hq_status status, int code, const char *what,
                            const char *detail);

/* Shows the running task's name to the hang report; NULL once it must not be read any more. */
void hqi_timeline_show_task(hqi_timeline *timeline, const char *name);

/* Likewise for what the owner waits for; a point with no source ends that. Returns whether a task
 * syncs the current operation. */
bool hqi_timeline_show_awaited(hqi_timeline *timeline, hqi_point point, bool may_give_up);

/* Takes the job out of the awaited lane once all that tasks sync has been passed. */
void hqi_timeline_review_haste(hqi_timeline *timeline);

/* Once it has retired, and no device-wide call can find it. */
void hqi_timeline_end_checking(hqi_timeline *timeline);

/* --- Anyone with a reference --- */

/* NULL without memory. */
hqi_source *hqi_timeline_new_span(hqi_timeline *timeline);

/* Says that the turn's thread no longer stands in the way. */
void hqi_timeline_drop_claim(hqi_timeline *timeline, hqi_turn *turn);

bool hqi_timeline_needs_this_thread(hqi_timeline *timeline, uint64_t count);

/* `queue "NAME"`. */
hqi_label hqi_timeline_label(hqi_timeline *timeline);

/* Takes over `name`, a malloc'd string. */
void hqi_timeline_rename(hqi_timeline *timeline, char *name);
