#include "order/drive.h"

#include "base/spin.h"
#include "order/frame.h"
#include "thread/pool.h"
#include "trace/trace.h"

enum { LIGHT_BUDGET = 64 }; /* steps that a caller takes beyond its own */

typedef struct {
    hqi_op op;
    hqi_turn *turn;
} turn_op;

_Static_assert(sizeof(turn_op) == HQI_TURN_SIZE, "the header states this size");

/* A thread's stay on one timeline. */
typedef struct {
    hqi_timeline *timeline;
    hqi_worker *worker; /* NULL if a caller drives, within the next two limits */
    uint64_t last_count;
    hqi_op_weight heaviest;
    bool spinning;
    hqi_wakeups wakeups;
} visit;

static void show_activity(hqi_timeline *timeline, const char *activity) {
    /* Relaxed: the report may be a moment out of date, and the strings are constants. */
    atomic_store_explicit(&timeline->activity, activity, memory_order_relaxed);
    if (activity)
        atomic_store_explicit(&timeline->activity_since_ns, hqi_coarse_ns(), memory_order_relaxed);
}

static void unpark(hqi_waiter *waiter, hqi_wakeups *wakeups) {
    hqi_batch_add(&wakeups->jobs, &HQI_OWNER(waiter, hqi_timeline, waiter)->job);
}

hqi_step hqi_timeline_park(hqi_timeline *timeline, hqi_point point, hqi_wakeups *wakeups) {
    if (hqi_tracing() && !timeline->parked_ns)
        timeline->parked_ns = uv_hrtime();
    show_activity(timeline, "has waited");
    hqi_timeline_show_awaited(timeline, point);
    timeline->waiter.fire = unpark;
    hqi_point_watch(point, &timeline->waiter, wakeups);
    return HQI_STEP_PARKED;
}

static hqi_step step_turn(hqi_timeline *timeline, hqi_op *op, hqi_wakeups *wakeups) {
    hqi_turn *turn = ((turn_op *)op)->turn;
    timeline->reader.head += sizeof(turn_op); /* so the next owner starts behind it */
    show_activity(timeline, turn->activity);
    turn->begin(turn, wakeups);
    return HQI_STEP_PARKED;
}

void hqi_timeline_append_turn(hqi_timeline *timeline, hqi_turn *turn) {
    static const hqi_op_type type = {sizeof(turn_op), HQI_OP_LIGHT, NULL, step_turn};
    turn->count = timeline->given + 1;
    if (turn->thread_id) {
        hqi_list_append(&timeline->claims, &turn->link);
        atomic_store(&timeline->has_claims, true);
    }
    ((turn_op *)hqi_timeline_slot(timeline))->turn = turn;
    hqi_ops_publish(&timeline->writer, &type, sizeof(turn_op));
}

static void drop_owed_references(hqi_timeline *timeline) {
    hqi_source_release_many(timeline->owed_source, timeline->owed_count);
    timeline->owed_source = NULL;
    timeline->owed_count = 0;
}

/* A queue tends to wait for the same other queue again and again, and each single release would
 * take that queue's cache line from the thread that is filling it. */
void hqi_timeline_release_later(hqi_timeline *timeline, hqi_source *source) {
    if (source->type != timeline->first_span.type) {
        hqi_source_release(source);
        return;
    }
    if (source != timeline->owed_source)
        drop_owed_references(timeline);
    timeline->owed_source = source;
    timeline->owed_count++;
}

static const hqi_op_type *peek(hqi_timeline *timeline) {
    return hqi_ops_peek(&timeline->reader);
}

/* Gives the lock back. True if the caller is, or remains, the owner because there is more to do.
 * Otherwise the timeline is idle, and may be gone. */
static bool rest_and_unlock(hqi_timeline *timeline) {
    bool more = peek(timeline) != NULL;
    if (!more) {
        drop_owed_references(timeline);
        hqi_ops_reset(&timeline->store, &timeline->writer, &timeline->reader);
        const bool abandoned = atomic_load(&timeline->handles) == 0;
        more = abandoned && timeline->type->finish(timeline);
        timeline->retired = abandoned && !more;
        show_activity(timeline, NULL);
    }
    timeline->active = more;
    const bool retired = timeline->retired;
    hqi_lock_give(&timeline->lock);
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
    hqi_lock_take(&timeline->lock);
    if (atomic_fetch_sub(&timeline->handles, 1) > 1 || timeline->active)
        hqi_lock_give(&timeline->lock);
    else if (rest_and_unlock(timeline))
        hqi_timeline_drive(timeline, UINT64_MAX, HQI_OP_ISSUE);
}

/* Polls the list rather than going idle, which spares the next operation the trip through the pool.
 * True if one came. */
static bool linger(visit *v) {
    hqi_timeline *timeline = v->timeline;
    if (!v->worker || !timeline->lingers || !hqi_batch_is_empty(&v->wakeups.jobs))
        return false;
    v->spinning = v->spinning || hqi_worker_begin_spin(v->worker);
    if (!v->spinning)
        return false;
    hqi_worker_stand_back(v->worker);
    hqi_spin spin = {0};
    while (!peek(timeline)) {
        if (hqi_pool_has_jobs())
            return false;
        if (!hqi_spin_briefly(&spin)) {
            hqi_worker_spun_in_vain(v->worker);
            return false;
        }
    }
    return true;
}

static bool must_hand_over(const visit *v, const hqi_op_type *type) {
    const hqi_timeline *timeline = v->timeline;
    if (v->worker)
        return hqi_worker_should_yield(v->worker, timeline->job.urgent);
    if (timeline->done < v->last_count)
        return type->weight > v->heaviest;
    return type->weight != HQI_OP_LIGHT || timeline->done - v->last_count > LIGHT_BUDGET;
}

/* False if the visit is over. */
static bool take_step(visit *v, const hqi_op_type *type, hqi_frame *frame) {
    hqi_timeline *timeline = v->timeline;
    hqi_op *op = (hqi_op *)timeline->reader.head;
    if (type->weight != HQI_OP_LIGHT) {
        /* Timelines that this thread has released must not wait for a step of unknown length. */
        if (!hqi_batch_is_empty(&v->wakeups.jobs))
            hqi_pool_push_batch(&v->wakeups.jobs);
        show_activity(timeline, type->activity);
    }
    if (type->step(timeline, op, &v->wakeups) == HQI_STEP_PARKED || hqi_forked())
        return false;
    hqi_frame_forget_choice(frame);
    timeline->reader.head += type->size ? type->size : ((hqi_sized_op *)op)->size;
    hqi_progress_advance(&timeline->progress, ++timeline->done, &v->wakeups);
    if (HQI_UNLIKELY(v->wakeups.follow_ups || v->wakeups.sleeper))
        hqi_wakeups_run(&v->wakeups);
    return true;
}

static void drive(visit *v) {
    hqi_timeline *timeline = v->timeline;
    /* Another core may have had it last, and these misses can overlap. */
    hqi_prefetch_for_write((char *)&timeline->progress);
    hqi_prefetch_for_write((char *)&timeline->waiter);
    if (timeline->awaited.source)
        hqi_timeline_show_awaited(timeline, (hqi_point){0});
    hqi_frame frame;
    hqi_frame_push(&frame, timeline);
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
        if (v->spinning)
            hqi_worker_end_spin(v->worker);
        v->spinning = false;
        if (must_hand_over(v, type)) {
            show_activity(timeline, NULL);
            hqi_batch_add(&v->wakeups.jobs, &timeline->job);
            break;
        }
        if (!take_step(v, type, &frame))
            break;
    }
    hqi_frame_pop(&frame);
    hqi_wakeups_run(&v->wakeups);
}

void hqi_timeline_drive(hqi_timeline *timeline, uint64_t count, hqi_op_weight weight) {
    visit v = {.timeline = timeline, .last_count = count, .heaviest = weight};
    drive(&v);
    hqi_pool_push_batch(&v.wakeups.jobs);
}

hqi_job *hqi_timeline_run_job(hqi_job *job) {
    visit v = {.timeline = HQI_OWNER(job, hqi_timeline, job), .worker = hqi_pool_this_worker()};
    drive(&v);
    return hqi_pool_push_all_but_one(&v.wakeups.jobs);
}
