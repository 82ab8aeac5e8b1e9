#include "queue/submit.h"

#include "queue/capture.h"
#include "queue/never_block.h"
#include "queue/sync.h"
#include "queue/wait.h"
#include "trace/trace.h"

static bool is_on_stream(const hqi_work *work) {
    return work->type->weight == HQI_OP_ISSUE;
}

static bool blocks(const hq_queue *queue, const hqi_work *work) {
    return queue->blocking && !work->turn;
}

static bool is_followed_by_mark(const hq_queue *queue, const hqi_submission *submission) {
    return is_on_stream(&submission->work) &&
           (submission->booking.count > 0 || queue->blocking || hqi_tracing());
}

static void signal_caller(hqi_turn *turn, hqi_wakeups *wakeups) {
    hqi_signal_give(&HQI_OWNER(turn, hqi_submission, turn)->signal, wakeups);
}

/* Whether an ordered buffer would make the work wait for something that needs this thread. */
static hq_status check_dependencies(hq_queue *queue, const hqi_work *work) {
    hqi_points points = {0};
    hq_status status = HQ_OK;
    for (const hqi_use *use = work->uses; use != work->uses + work->use_count; use++) {
        if (use->buffer->ordered &&
            !hqi_buffer_list_dependencies(use->buffer, use->access, &points))
            status = HQI_OUT_OF_MEMORY("a buffer's users");
    }
    for (size_t i = 0; i < points.count && status == HQ_OK; i++) {
        if (hqi_point_needs_this_thread(points.items[i]))
            status = HQI_ERROR(HQ_ERR_DEADLOCK,
                               "a %s on %s would wait for ever: it has to follow an ordered "
                               "buffer's earlier user, and that needs this thread",
                               work->name, hqi_timeline_label(&queue->timeline).text);
    }
    hqi_points_clear(&points);
    return status;
}

static hq_status admit(hq_queue *queue, const hqi_work *work) {
    hqi_timeline *timeline = &queue->timeline;
    HQI_TRY(hqi_queue_admit(queue, (hqi_point){0}));
    if (blocks(queue, work) && hqi_timeline_needs_this_thread(timeline, UINT64_MAX))
        return HQI_ERROR(HQ_ERR_DEADLOCK,
                         "a %s on the blocking %s would wait for ever: this thread has to run or "
                         "leave one of that queue's tasks first",
                         work->name, hqi_timeline_label(timeline).text);
    const bool stays = blocks(queue, work) || atomic_load(&queue->shared);
    return stays && work->use_count > 0 && hqi_thread_may_be_needed()
               ? check_dependencies(queue, work)
               : HQ_OK;
}

/* Leaves only the dependencies that need a wait, and returns how many. */
static size_t sift_dependencies(hq_queue *queue, hqi_booking *booking) {
    size_t kept = 0;
    for (size_t i = 0; i < booking->dependency_count; i++) {
        if (!hqi_queue_can_drop_wait(queue, booking->dependencies[i].point))
            booking->dependencies[kept++] = booking->dependencies[i];
    }
    return kept;
}

static void tell_checker(const hqi_timeline *timeline, const hqi_work *work) {
    hqi_strand_give(timeline->strand, timeline->given,
                    &(hqi_given){work->name, work->user_name, hqi_running_strand(), work->use_count,
                                 hqi_use_declared, work->uses});
}

static hq_status check_never_block(hq_queue *queue, const hqi_submission *submission,
                                   size_t waits) {
    if (!is_on_stream(&submission->work))
        return hqi_would_block(queue,
                               hqi_format("this %s needs the host", submission->work.name).text);
    for (size_t i = 0; i < waits; i++) {
        const hqi_dependency *dependency = &submission->booking.dependencies[i];
        HQI_TRY(hqi_never_block_check_wait(queue, dependency->point, dependency->inherits));
    }
    return hqi_never_block_check(queue, is_followed_by_mark(queue, submission));
}

/* With the queue and the buffers locked. Reserves all, and appends what goes before the work. */
static hq_status prepare(hq_queue *queue, hqi_submission *submission) {
    hqi_timeline *timeline = &queue->timeline;
    const hqi_work *work = &submission->work;
    const size_t waits = sift_dependencies(queue, &submission->booking);
    if (hqi_queue_refuses_to_stay(queue))
        HQI_TRY(check_never_block(queue, submission, waits));
    const bool on_stream = is_on_stream(work);
    const bool drains = !on_stream && hqi_queue_needs_drain(queue);
    const bool traced = on_stream && hqi_tracing();
    submission->waits_for_turn =
        blocks(queue, work) && (timeline->active || waits || drains || traced);
    hqi_turn *turn = submission->waits_for_turn ? &submission->turn : work->turn;
    const size_t size = work->size + (waits + drains) * HQI_WAIT_SIZE + (turn ? HQI_TURN_SIZE : 0);
    const unsigned marks = (unsigned)(drains + traced + is_followed_by_mark(queue, submission));
    HQI_TRY(hqi_queue_reserve(queue, 1U + waits + drains, size, marks));

    if (drains)
        hqi_queue_append_drain(queue);
    for (size_t i = 0; i < waits; i++) {
        const hqi_dependency *dependency = &submission->booking.dependencies[i];
        hqi_queue_append_wait(queue, dependency->point,
                              (on_stream ? HQI_WAIT_PLAIN : HQI_WAIT_ON_HOST) |
                                  (dependency->inherits ? HQI_WAIT_PLAIN : HQI_WAIT_ONLY_FOR_END));
    }
    if (traced)
        hqi_queue_append_mark(queue, HQI_NATIVE_TIMING, 0, NULL);
    if (HQI_UNLIKELY(timeline->strand))
        tell_checker(timeline, work);
    if (submission->waits_for_turn) {
        submission->turn = (hqi_turn){.begin = signal_caller, .activity = "has awaited its caller"};
        submission->signal = (hqi_signal){0};
    }
    if (turn)
        hqi_timeline_append_turn(timeline, turn);
    return HQ_OK;
}

hq_status hqi_submit_begin(hq_queue *queue, hqi_submission *submission, hqi_work work) {
    hqi_booking *booking = &submission->booking;
    submission->work = work;
    const hq_status admitted = admit(queue, &work);
    submission->captured = admitted == HQ_ERR_STATE;
    if (HQI_UNLIKELY(submission->captured))
        return hqi_capture_begin(queue, work.type, work.size, work.name, work.uses, work.use_count);
    HQI_TRY(admitted);
    HQI_TRY(hqi_booking_open(booking, &queue->timeline, work.uses, work.use_count,
                             is_on_stream(&work)));
    hqi_lock_take(&queue->timeline.lock);
    hq_status status = booking->count > 0 ? hqi_booking_lock(booking) : HQ_OK;
    if (status == HQ_OK && (status = prepare(queue, submission)) != HQ_OK)
        hqi_booking_abandon(booking);
    if (status != HQ_OK) {
        hqi_lock_give(&queue->timeline.lock);
        hqi_booking_close(booking);
    }
    return status;
}

/* Runs the work on this thread, and waits until it has ended at `end`, which is owned. */
static hq_status see_through(hq_queue *queue, hqi_submission *submission, const hqi_duty *duty,
                             hqi_point end) {
    hqi_sync sync = {.call = "work on a blocking queue", .timeout_ns = HQ_FOREVER};
    hqi_point_release(duty->issued);
    if (submission->waits_for_turn) {
        hqi_duty_drive(duty);
        hqi_sync_signal(&sync, &submission->signal, end);
    } else {
        hqi_duty_drive(&(hqi_duty){.dropped_marks = duty->dropped_marks});
    }
    hqi_timeline_drive(&queue->timeline, duty->count, HQI_OP_HOST);
    HQI_TRY(hqi_check_process()); /* the task may have forked */
    return hqi_sync_and_release(&sync, end);
}

hq_status hqi_submit_commit(hq_queue *queue, hqi_submission *submission) {
    const hqi_work *work = &submission->work;
    if (HQI_UNLIKELY(submission->captured))
        return hqi_capture_commit(queue, work->type, work->size);
    hqi_timeline_append(&queue->timeline, work->type, work->size);
    if (is_on_stream(work))
        queue->dirty = true;
    hqi_mark *mark = NULL;
    if (is_followed_by_mark(queue, submission)) {
        const bool traced = hqi_tracing();
        const hqi_native_kind kind =
            (traced ? HQI_NATIVE_TIMING : 0) | (queue->blocking ? HQI_NATIVE_SLEEPING : 0);
        mark = hqi_queue_append_mark(queue, kind, 0,
                                     !traced           ? NULL
                                     : work->user_name ? work->user_name
                                                       : work->name);
        queue->last_mark_unused = true;
    }
    /* Read under the lock: afterwards the work may run elsewhere and release the queue. */
    const bool caller_runs_it = blocks(queue, work);
    hqi_point end = {0};
    if (caller_runs_it)
        end = hqi_point_retain(mark ? hqi_mark_point(mark) : hqi_timeline_record(&queue->timeline));
    hqi_booking *booking = &submission->booking;
    if (booking->count > 0)
        hqi_booking_commit(booking,
                           mark ? hqi_mark_point(mark) : hqi_timeline_now(&queue->timeline));
    const hqi_duty duty = hqi_queue_unlock(queue);

    hqi_booking_close(booking);
    if (hqi_checking())
        hqi_check_print();
    if (caller_runs_it)
        return see_through(queue, submission, &duty, end);
    hqi_duty_drive(&duty);
    hqi_duty_stay(&duty);
    return HQ_OK;
}
