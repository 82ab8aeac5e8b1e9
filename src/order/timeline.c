/* A timeline's writers, spans and names. Its owner's side is in drive.c. */
#include "order/timeline.h"

#include "thread/pool.h"

#include <inttypes.h>
#include <stdlib.h>

typedef struct {
    hqi_op op;
    hqi_source *ended; /* owned */
    hqi_source *begun;
} recover_op;

_Static_assert(sizeof(recover_op) == HQI_RECOVER_SIZE, "the header states this size");

hqi_label hqi_timeline_label(hqi_timeline *timeline) {
    hqi_lock_take(&timeline->activity_lock);
    const hqi_label name = timeline->name ? hqi_quote(timeline->name)
                                          : hqi_format("\"%s/q%" PRIu64 "\"",
                                                       timeline->default_prefix, timeline->serial);
    hqi_lock_give(&timeline->activity_lock);
    return hqi_format("queue %s", name.text);
}

void hqi_timeline_rename(hqi_timeline *timeline, char *name) {
    hqi_lock_take(&timeline->activity_lock);
    char *old = timeline->name;
    timeline->name = name;
    hqi_lock_give(&timeline->activity_lock);
    free(old);
    if (timeline->strand)
        hqi_strand_rename(timeline->strand, hqi_timeline_label(timeline));
}

void hqi_timeline_show_task(hqi_timeline *timeline, const char *name) {
    hqi_lock_take(&timeline->activity_lock);
    timeline->task_name = name;
    hqi_lock_give(&timeline->activity_lock);
}

bool hqi_timeline_show_awaited(hqi_timeline *timeline, hqi_point point, bool may_give_up) {
    hqi_lock_take(&timeline->activity_lock);
    timeline->awaited = point;
    timeline->may_give_up = may_give_up;
    const bool hurried = timeline->awaited_until > timeline->done;
    hqi_lock_give(&timeline->activity_lock);
    return hurried;
}

void hqi_timeline_review_haste(hqi_timeline *timeline) {
    hqi_lock_take(&timeline->activity_lock);
    if (timeline->awaited_until <= timeline->done)
        atomic_store(&timeline->job.awaited, false);
    hqi_lock_give(&timeline->activity_lock);
}

hqi_failure *hqi_timeline_failure(hqi_timeline *timeline, hq_status status, int code,
                                  const char *what, const char *detail) {
    return hqi_failure_create(status, code, "%s on %s: %s", what, hqi_timeline_label(timeline).text,
                              detail);
}

void hqi_timeline_fail_with(hqi_timeline *timeline, hq_status status, int code, const char *what,
                            const char *detail) {
    hqi_failure *failure = hqi_timeline_failure(timeline, status, code, what, detail);
    hqi_timeline_fail(timeline, failure);
    hqi_failure_release(failure);
}

static void explain(hqi_point point, hqi_cause *cause) {
    hqi_timeline *timeline = hqi_span_timeline(point.source);
    cause->subject = hqi_timeline_label(timeline);
    hqi_lock_take(&timeline->lock);
    cause->backlog = timeline->given - hqi_progress_done(&timeline->progress);
    hqi_lock_give(&timeline->lock);

    hqi_lock_take(&timeline->activity_lock);
    const char *activity = atomic_load(&timeline->activity);
    cause->since_ns = activity ? atomic_load(&timeline->activity_since_ns) : 0;
    if (!hqi_point_is_complete(timeline->awaited))
        cause->awaited = hqi_point_retain(timeline->awaited);
    if (timeline->task_name) {
        cause->activity = hqi_format("has run task %s", hqi_quote(timeline->task_name).text);
    } else if (activity && (cause->awaited.source || !timeline->awaited.source)) {
        cause->activity = hqi_format("%s", activity);
    } else {
        cause->activity = hqi_format("is ready and waits for a worker");
        cause->since_ns = 0;
    }
    hqi_lock_give(&timeline->activity_lock);
}

bool hqi_timeline_needs_this_thread(hqi_timeline *timeline, uint64_t count) {
    for (const hqi_frame *frame = hqi_top_frame; frame; frame = frame->outer) {
        if (frame->timeline == timeline)
            return count > timeline->done;
    }
    if (!atomic_load(&timeline->has_claims))
        return false;
    const int thread_id = hqi_thread_id();
    bool needed = false;
    hqi_lock_take(&timeline->lock);
    HQI_LIST_EACH (link, &timeline->claims) {
        const hqi_turn *turn = HQI_OWNER(link, hqi_turn, link);
        needed = turn->count <= count && turn->thread_id == thread_id;
        if (needed || turn->count > count)
            break;
    }
    hqi_lock_give(&timeline->lock);
    return needed;
}

void hqi_timeline_drop_claim(hqi_timeline *timeline, hqi_turn *turn) {
    hqi_lock_take(&timeline->lock);
    hqi_list_remove(&timeline->claims, &turn->link);
    if (!timeline->claims.first) {
        atomic_store(&timeline->has_claims, false);
        atomic_fetch_sub(&hqi_claimed_timelines, 1);
    }
    hqi_lock_give(&timeline->lock);
}

static bool point_needs_this_thread(hqi_point point) {
    return hqi_timeline_needs_this_thread(hqi_span_timeline(point.source), point.count);
}

/* A parked timeline passes the haste on. So does one that parks later: see hqi_timeline_park. */
static hqi_point hurry(hqi_point point, hqi_haste haste) {
    hqi_timeline *timeline = hqi_span_timeline(point.source);
    if (!(haste & HQI_HASTE_RUN_FIRST))
        return (hqi_point){0};
    hqi_lock_take(&timeline->activity_lock);
    const bool news = timeline->awaited_until < point.count;
    if (news)
        timeline->awaited_until = point.count;
    const hqi_point next = news ? hqi_point_retain(timeline->awaited) : (hqi_point){0};
    hqi_lock_give(&timeline->activity_lock);
    if (news)
        hqi_pool_promote(&timeline->job);
    return next;
}

static void destroy_span(hqi_source *span) {
    hqi_timeline *timeline = hqi_span_timeline(span);
    if (span == &timeline->first_span) {
        free(timeline->name);
        timeline->type->destroy(timeline);
    } else {
        free(span);
        hqi_source_release(&timeline->first_span);
    }
}

static const hqi_source_type span_type = {.kind = HQI_SOURCE_SPAN,
                                          .destroy = destroy_span,
                                          .explain = explain,
                                          .needs_this_thread = point_needs_this_thread,
                                          .hurry = hurry};

static void destroy_witness(hqi_source *source) {
    hqi_witness *witness = HQI_OWNER(source, hqi_witness, source);
    hqi_source_release(witness->span);
    free(witness);
}

/* Under the writers' lock, where its span has another owner and so no failure is freed. */
static void replace_witness(hqi_timeline *timeline, hqi_source *witness) {
    hqi_source_release(timeline->witness);
    timeline->witness = witness;
}

hqi_point hqi_timeline_witness(hqi_timeline *timeline) {
    static const hqi_source_type type = {.kind = HQI_SOURCE_SPAN,
                                         .destroy = destroy_witness,
                                         .explain = explain,
                                         .needs_this_thread = point_needs_this_thread,
                                         .hurry = hurry};
    hqi_witness *witness = hqi_check_malloc(sizeof *witness);
    if (!witness)
        return hqi_timeline_now(timeline);
    hqi_source_init(&witness->source, &type, &timeline->progress);
    atomic_init(&witness->source.failed_at, 0);
    witness->span = hqi_source_retain(timeline->given_span);
    hqi_timeline_date(timeline, &witness->source);
    replace_witness(timeline, &witness->source);
    return (hqi_point){&witness->source, timeline->given};
}

void hqi_timeline_end_checking(hqi_timeline *timeline) {
    replace_witness(timeline, NULL);
    if (timeline->strand)
        hqi_strand_destroy(timeline->strand);
}

void hqi_timeline_init(hqi_timeline *timeline, const hqi_timeline_type *type,
                       hqi_timeline_traits traits, hqi_job_fn run, bool urgent) {
    timeline->type = type;
    timeline->traits = traits;
    timeline->job.run = run;
    timeline->job.venue = traits.home;
    timeline->job.lane = urgent ? HQI_LANE_URGENT : HQI_LANE_NORMAL;
    timeline->job.keeps_seat = traits.keeps_seat;
    if (traits.home == HQI_VENUE_IO)
        timeline->blocked_signals = hqi_blocked_signals();
    timeline->room_until = HQI_MAX_PENDING;
    timeline->given_span = timeline->span = &timeline->first_span;
    atomic_init(&timeline->handles, 1);
    hqi_progress_init(&timeline->progress);
    hqi_source_init(&timeline->first_span, &span_type, &timeline->progress);
    hqi_ops_reset(&timeline->store, &timeline->writer, &timeline->reader);
}

hq_status hqi_timeline_reserve_slowly(hqi_timeline *timeline, uint64_t count, size_t size) {
    if (timeline->given + count > timeline->room_until)
        timeline->room_until = hqi_progress_done(&timeline->progress) + HQI_MAX_PENDING;
    if (count > 0 && timeline->given + count > timeline->room_until)
        return HQI_ERROR(HQ_ERR_LIMIT,
                         "%s has reached the limit of %" PRIu64
                         " pending operations; let some end before giving it more",
                         hqi_timeline_label(timeline).text, HQI_MAX_PENDING);
    if (!hqi_ops_reserve(&timeline->store, &timeline->writer, size))
        return HQI_OUT_OF_MEMORY("a queue's operations");
    return HQ_OK;
}

hqi_source *hqi_timeline_new_span(hqi_timeline *timeline) {
    hqi_source *span = malloc(sizeof *span);
    if (span) {
        hqi_source_init(span, &span_type, &timeline->progress);
        hqi_source_retain(&timeline->first_span);
    }
    return span;
}

static hqi_step step_recover(hqi_timeline *timeline, hqi_op *op, hqi_wakeups *wakeups) {
    (void)wakeups;
    const recover_op *recover = (recover_op *)op;
    timeline->span = recover->begun;
    timeline->failed = timeline->skip_noted = false;
    hqi_source_release(recover->ended);
    return HQI_STEP_DONE;
}

void hqi_timeline_append_recover(hqi_timeline *timeline, hqi_source *span) {
    static const hqi_op_type type = {sizeof(recover_op), HQI_OP_LIGHT, NULL, step_recover, 0};
    recover_op *op = (recover_op *)hqi_timeline_slot(timeline);
    replace_witness(timeline, NULL);
    op->ended = timeline->given_span;
    op->begun = timeline->given_span = span;
    hqi_timeline_append(timeline, &type, sizeof *op);
}
