#include "order/drive.h"

#include "base/firewall.h"
#include "thread/inheritance.h"
#include "thread/venues.h"
#include "thread/worker.h"
#include "trace/trace.h"

#include <string.h>

enum { LIGHT_BUDGET = 64 }; /* light steps in a row before a thread asks whether to go on */

typedef struct {
    hqi_op op;
    hqi_turn *turn;
} turn_op;

_Static_assert(sizeof(turn_op) == HQI_TURN_SIZE, "the header states this size");

#define NO_VENUE HQI_VENUES

/* A thread's stay on one timeline. */
typedef struct {
    hqi_timeline *timeline;
    hqi_wakeups *wakeups;
    hqi_venue venue;    /* whose job this is; NO_VENUE if the thread has come some other way */
    hqi_worker *worker; /* if that venue is a pool */

    /* With no venue: the thread takes the steps up to this count that are no heavier than this. */
    uint64_t last_count;
    hqi_op_weight heaviest;

    bool in_follow_up; /* whoever runs that goes on to the other follow-ups */
    unsigned light_steps;
    uintptr_t slept_in; /* the function for whose sleep the worker has been replaced, or 0 */
} visit;

static void drive_without_seat(visit v);

/* Relaxed: the report may be a moment out of date, and the strings are constants. */
static void show_activity(hqi_timeline *timeline, const char *activity, uint64_t since_ns) {
    atomic_store_explicit(&timeline->activity, activity, memory_order_relaxed);
    atomic_store_explicit(&timeline->activity_since_ns, since_ns, memory_order_relaxed);
}

void hqi_timeline_show_activity(hqi_timeline *timeline, const char *activity) {
    show_activity(timeline, activity, hqi_coarse_ns());
}

static hqi_venue venue_of(const hqi_timeline *timeline, const hqi_op_type *type) {
    if (type->weight == HQI_OP_HOST)
        return timeline->traits.home;
    if (type->weight == HQI_OP_COMPUTE)
        return HQI_VENUE_WORKERS;
    return timeline->traits.has_stream ? HQI_VENUE_ISSUERS : timeline->traits.home;
}

/* Passes the timeline to the threads that can take a step of that type. */
static void hand_over(hqi_timeline *timeline, const hqi_op_type *type, hqi_wakeups *wakeups) {
    const hqi_venue venue = venue_of(timeline, type);
    timeline->job.venue = venue;
    timeline->job.keeps_seat = timeline->traits.keeps_seat && venue == HQI_VENUE_WORKERS;
    show_activity(timeline, NULL, 0);
    hqi_jobs_add(&wakeups->jobs, &timeline->job);
}

/* The thread that ended the wait takes the light steps behind it. So a recording that needs no more
 * work waits for no worker, and the next operation goes straight to the threads that can run it. */
static void resume(hqi_follow_up *follow_up, hqi_wakeups *wakeups) {
    drive_without_seat((visit){.timeline = HQI_OWNER(follow_up, hqi_timeline, follow_up),
                               .wakeups = wakeups,
                               .venue = NO_VENUE,
                               .in_follow_up = true});
}

void hqi_timeline_resume(hqi_timeline *timeline, hqi_wakeups *wakeups) {
    timeline->follow_up.run = resume;
    hqi_wakeups_follow(wakeups, &timeline->follow_up);
}

static void unpark(hqi_waiter *waiter, hqi_wakeups *wakeups) {
    hqi_timeline *timeline = HQI_OWNER(waiter, hqi_timeline, waiter);
    /* A step that parks has a fixed size. Mostly real work follows, whose thread can take both,
     * unless a recording may lie between the two. */
    const hqi_op_type *type = atomic_load(&((hqi_op *)timeline->reader.head)->type);
    if (type->weight == HQI_OP_LIGHT) {
        type = atomic_load(&((hqi_op *)(timeline->reader.head + type->size))->type);
        type = atomic_load(&timeline->records_waits) ? NULL : type;
    }
    if (type && type->weight != HQI_OP_LIGHT) {
        hand_over(timeline, type, wakeups);
    } else {
        hqi_timeline_resume(timeline, wakeups);
    }
}

HQI_ALWAYS_INLINE void prepare_to_park(hqi_timeline *timeline, hqi_point point, hqi_haste haste,
                                       bool may_give_up) {
    if (hqi_tracing() && !timeline->parked_ns)
        timeline->parked_ns = uv_hrtime();
    show_activity(timeline, "has waited", hqi_coarse_ns());
    const bool hurried = hqi_timeline_show_awaited(timeline, point, may_give_up);
    if (hurried || haste)
        hqi_point_hurry(point, hurried ? haste | HQI_HASTE_RUN_FIRST : haste);
    timeline->waiter.fire = unpark;
}

hqi_step hqi_timeline_park(hqi_timeline *timeline, hqi_point point, hqi_haste haste,
                           hqi_wakeups *wakeups) {
    prepare_to_park(timeline, point, haste, false);
    hqi_point_watch(point, &timeline->waiter, wakeups);
    return HQI_STEP_PARKED;
}

hqi_step hqi_timeline_park_until_cancel(hqi_timeline *timeline, hqi_point point, hqi_haste haste,
                                        hqi_wakeups *wakeups) {
    prepare_to_park(timeline, point, haste, true);
    hqi_point_demand(point);
    timeline->waiter.count = point.count;
    if (!hqi_progress_watch_below(point.source->progress, &timeline->waiter,
                                  &timeline->cancelled_until, timeline->done, wakeups))
        hqi_timeline_resume(timeline, wakeups);
    return HQI_STEP_PARKED;
}

/* The owner takes the activity lock before it leaves a wait. So meanwhile the point stays alive,
 * and the waiter is in that point's heap or in none. */
void hqi_timeline_interrupt(hqi_timeline *timeline) {
    hqi_lock_take(&timeline->activity_lock);
    const bool owner =
        timeline->may_give_up &&
        hqi_progress_done(&timeline->progress) < atomic_load(&timeline->cancelled_until) &&
        hqi_progress_cancel(timeline->awaited.source->progress, &timeline->waiter);
    hqi_lock_give(&timeline->activity_lock);
    if (owner)
        hqi_timeline_drive(timeline, 0, HQI_OP_LIGHT);
}

static hqi_step step_turn(hqi_timeline *timeline, hqi_op *op, hqi_wakeups *wakeups) {
    hqi_turn *turn = ((turn_op *)op)->turn;
    timeline->reader.head += sizeof(turn_op); /* so the next owner starts behind it */
    show_activity(timeline, turn->activity, hqi_coarse_ns());
    turn->begin(turn, wakeups);
    return HQI_STEP_PARKED;
}

void hqi_timeline_append_turn(hqi_timeline *timeline, hqi_turn *turn) {
    static const hqi_op_type type = {sizeof(turn_op), HQI_OP_LIGHT, NULL, step_turn, 0};
    turn->count = timeline->given + 1;
    if (turn->thread_id) {
        hqi_list_append(&timeline->claims, &turn->link);
        if (!atomic_exchange(&timeline->has_claims, true))
            atomic_fetch_add(&hqi_claimed_timelines, 1);
    }
    ((turn_op *)hqi_timeline_slot(timeline))->turn = turn;
    hqi_ops_publish(&timeline->writer, &type, sizeof(turn_op));
}

static void pay(hqi_debt debt) {
    hqi_source_release_many(debt.source, debt.count);
}

/* A queue tends to wait for the same one or two neighbours again and again, and each single release
 * would take that queue's cache line from the thread that is filling it. */
void hqi_timeline_release_later(hqi_timeline *timeline, hqi_source *source) {
    hqi_debt *debts = timeline->debts;
    if (source == debts[0].source) {
        debts[0].count++;
    } else if (source == debts[1].source) {
        debts[1].count++;
    } else if (source->type != timeline->first_span.type) {
        hqi_source_release(source);
    } else {
        const hqi_debt oldest = debts[1];
        debts[1] = debts[0];
        debts[0] = (hqi_debt){source, 1};
        pay(oldest);
    }
}

static const hqi_op_type *peek(hqi_timeline *timeline) {
    return hqi_ops_peek(&timeline->reader);
}

/* Gives the lock back. True if the caller is, or remains, the owner because there is more to do.
 * Otherwise the timeline is idle, and may be gone. */
static bool rest_and_unlock(hqi_timeline *timeline) {
    bool more = peek(timeline) != NULL;
    hqi_debt debts[2] = {0}; /* paid after the lock, as a failure may own an object of the user's */
    if (!more) {
        memcpy(debts, timeline->debts, sizeof debts);
        memset(timeline->debts, 0, sizeof debts);
        hqi_ops_reset(&timeline->store, &timeline->writer, &timeline->reader);
        const bool abandoned = atomic_load(&timeline->handles) == 0;
        more = abandoned && timeline->type->finish(timeline);
        timeline->retired = abandoned && !more;
        show_activity(timeline, NULL, 0);
    }
    timeline->active = more;
    const bool retired = timeline->retired;
    hqi_lock_give(&timeline->lock);
    pay(debts[0]);
    pay(debts[1]);
    if (retired)
        timeline->type->retire(timeline);
    return more;
}

void hqi_timeline_release(hqi_timeline *timeline) {
    unsigned handles = atomic_load(&timeline->handles);
    while (handles > 1) {
        if (atomic_compare_exchange_weak(&timeline->handles, &handles, handles - 1))
            return;
    }
    timeline->type->releasing(timeline);
    hqi_lock_take(&timeline->lock);
    if (atomic_fetch_sub(&timeline->handles, 1) > 1 || timeline->active)
        hqi_lock_give(&timeline->lock);
    else if (rest_and_unlock(timeline))
        hqi_timeline_drive(timeline, UINT64_MAX, HQI_OP_ISSUE);
}

static bool has_next(void *timeline) {
    return peek(timeline) != NULL;
}

/* Polls the list rather than going idle, which spares the next operation the trip through a seat.
 * True if one came. */
HQI_ALWAYS_INLINE bool linger(visit *v) {
    return v->worker && v->timeline->traits.lingers && !v->wakeups->jobs.first &&
           hqi_worker_linger(v->worker, has_next, v->timeline);
}

/* The user's function in the next operation, or 0. */
static uintptr_t next_function(const hqi_timeline *timeline, const hqi_op_type *type) {
    uintptr_t function = 0;
    if (type->function_at)
        memcpy(&function, timeline->reader.head + type->function_at, sizeof function);
    return function;
}

HQI_ALWAYS_INLINE bool may_take_step(visit *v, const hqi_op_type *type, uint64_t now_ns) {
    hqi_timeline *timeline = v->timeline;
    if (timeline->done < v->last_count)
        return type->weight <= v->heaviest;
    /* No thread leaves just before a light step, which may be a record of when the work ended. */
    if (type->weight == HQI_OP_LIGHT && ++v->light_steps <= LIGHT_BUDGET)
        return true;
    v->light_steps = 0;
    if (venue_of(timeline, type) != v->venue)
        return false;
    if (!v->worker)
        return true;
    if (v->worker->seat)
        return !hqi_worker_should_yield(v->worker, &timeline->job, now_ns);
    /* A function that has just slept will most likely sleep again, and needs no seat for that. */
    return v->slept_in && v->slept_in == next_function(timeline, type);
}

/* For the thread sanitizer: a step follows the one before it, its own call, and omitted waits. */
__attribute__((cold, noinline)) static void announce_step(const hqi_timeline *timeline) {
    hqi_sanitizer_acquire(hqi_progress_key(&timeline->progress, timeline->done));
    hqi_sanitizer_acquire(timeline->reader.head);
    hqi_sanitizer_acquire(&timeline->given);
}

/* False if the visit is over. */
HQI_ALWAYS_INLINE bool take_step(visit *v, const hqi_op_type *type, hqi_frame *frame,
                                 uint64_t now_ns) {
    hqi_timeline *timeline = v->timeline;
    hqi_op *op = (hqi_op *)timeline->reader.head;
    const bool light = type->weight == HQI_OP_LIGHT;
    if (!light) {
        /* Timelines that this thread has released must not wait for a step of unknown length. */
        if (v->wakeups->jobs.first)
            hqi_dispatch(&v->wakeups->jobs);
        show_activity(timeline, type->activity, now_ns);
    }
    if (hqi_sanitizer_needs_help())
        announce_step(timeline);
    if (type->step(timeline, op, v->wakeups) == HQI_STEP_PARKED || hqi_forked())
        return false;
    hqi_frame_clear(frame);
    if (HQI_UNLIKELY(!light && v->worker && !hqi_worker_has_seat(v->worker)))
        v->slept_in = hqi_worker_has_slept(v->worker) ? next_function(timeline, type) : 0;
    timeline->reader.head += type->size ? type->size : ((hqi_sized_op *)op)->size;
    timeline->done++;
    /* Relaxed: only a hint that the lock is worth taking. */
    if (HQI_UNLIKELY(atomic_load_explicit(&timeline->job.awaited, memory_order_relaxed)))
        hqi_timeline_review_haste(timeline);
    if (HQI_UNLIKELY(frame->strand))
        hqi_strand_pass(frame->strand, timeline->done,
                        timeline->failed || hqi_timeline_is_cancelled(timeline));
    hqi_progress_advance(&timeline->progress, timeline->done, v->wakeups);
    if (HQI_UNLIKELY(v->wakeups->follow_ups) && !v->in_follow_up)
        hqi_wakeups_run(v->wakeups);
    return true;
}

/* Inlined into its two callers, so that a worker's copy tests nothing that is only for others. */
HQI_ALWAYS_INLINE void drive(visit *v) {
    hqi_timeline *timeline = v->timeline;
    /* Another core may have had it last, and these misses can overlap. */
    hqi_prefetch_for_write((char *)&timeline->progress);
    hqi_prefetch_for_write((char *)&timeline->waiter);
    if (timeline->awaited.source)
        hqi_timeline_show_awaited(timeline, (hqi_point){0}, false);
    hqi_frame frame;
    hqi_frame_push(&frame, timeline, timeline->strand);
    for (;;) {
        const hqi_op_type *type = peek(timeline);
        if (!type) {
            if (linger(v))
                continue;
            hqi_lock_take(&timeline->lock);
            if (rest_and_unlock(timeline))
                continue;
            break;
        }
        if (v->worker && v->worker->searching)
            hqi_worker_end_search(v->worker);
        const bool timed = type->weight != HQI_OP_LIGHT || v->light_steps == LIGHT_BUDGET;
        const uint64_t now_ns = timed && !v->in_follow_up ? hqi_coarse_ns() : 0;
        if (!may_take_step(v, type, now_ns)) {
            hand_over(timeline, type, v->wakeups);
            break;
        }
        if (!take_step(v, type, &frame, now_ns))
            break;
    }
    hqi_frame_pop(&frame);
    if (!v->in_follow_up)
        hqi_wakeups_run(v->wakeups);
}

static void drive_without_seat(visit v) {
    v.worker = NULL;
    drive(&v);
}

static void drive_and_dispatch(void *arg) {
    const visit *v = arg;
    drive_without_seat(*v);
    if (!hqi_forked())
        hqi_dispatch(&v->wakeups->jobs);
}

void hqi_timeline_drive(hqi_timeline *timeline, uint64_t count, hqi_op_weight weight) {
    hqi_wakeups wakeups = {0};
    hqi_call_behind_firewall(drive_and_dispatch, &(visit){.timeline = timeline,
                                                          .wakeups = &wakeups,
                                                          .venue = NO_VENUE,
                                                          .last_count = count,
                                                          .heaviest = weight});
}

static void drive_only(void *arg) {
    drive_without_seat(*(const visit *)arg);
}

bool hqi_timeline_drive_and_keep(hqi_timeline *timeline, uint64_t count) {
    hqi_wakeups wakeups = {0};
    hqi_link *const own = &timeline->job.link;
    hqi_call_behind_firewall(drive_only, &(visit){.timeline = timeline,
                                                  .wakeups = &wakeups,
                                                  .venue = NO_VENUE,
                                                  .last_count = count,
                                                  .heaviest = HQI_OP_ISSUE});
    bool kept = false;
    HQI_LIST_EACH (link, &wakeups.jobs)
        kept |= link == own;
    if (kept)
        hqi_list_remove(&wakeups.jobs, own);
    hqi_dispatch(&wakeups.jobs);
    return kept;
}

void hqi_timeline_run_job(hqi_job *job, hqi_list *released) {
    hqi_wakeups wakeups = {0};
    hqi_timeline *timeline = HQI_OWNER(job, hqi_timeline, job);
    visit v = {
        .timeline = timeline, .wakeups = &wakeups, .venue = job->venue, .worker = hqi_this_worker};
    if (v.worker) {
        drive(&v);
    } else {
        hqi_block_signals(timeline->blocked_signals);
        drive_without_seat(v);
        hqi_block_process_signals();
        hqi_inheritance_restore_cores();
    }
    *released = wakeups.jobs;
}
