#include "queue/submit.h"

#include "queue/append.h"
#include "queue/sync.h"
#include "trace/trace.h"

static bool is_on_stream(const hqi_work *work) {
    return work->type->weight == HQI_OP_ISSUE;
}

static bool blocks(const hq_queue *queue, const hqi_work *work) {
    return queue->blocking && !work->turn;
}

static bool is_followed_by_mark(const hq_queue *queue, const hqi_work *work) {
    return is_on_stream(work) && (work->use_count || queue->blocking || hqi_tracing());
}

static void signal_caller(hqi_turn *turn, hqi_wakeups *wakeups) {
    hqi_signal_give(&HQI_OWNER(turn, hqi_submission, turn)->signal, wakeups);
}

hq_status hqi_submit_begin(hq_queue *queue, hqi_submission *submission, hqi_work work) {
    hqi_timeline *timeline = &queue->timeline;
    submission->work = work;
    HQI_TRY(hqi_queue_admit(queue, (hqi_point){0}));
    if (blocks(queue, &work) && hqi_timeline_needs_this_thread(timeline, UINT64_MAX))
        return HQI_ERROR(HQ_ERR_DEADLOCK,
                         "a %s on the blocking %s would wait for ever: this thread has to run or "
                         "leave one of that queue's tasks first",
                         work.name, hqi_timeline_label(timeline).text);

    hqi_lock_take(&timeline->lock);
    const bool drains = !is_on_stream(&work) && hqi_queue_needs_drain(queue);
    const bool traced = is_on_stream(&work) && hqi_tracing();
    submission->waits_for_turn = blocks(queue, &work) && (timeline->active || drains || traced);
    const size_t size = work.size + (drains ? HQI_WAIT_SIZE : 0) +
                        (work.turn || submission->waits_for_turn ? HQI_TURN_SIZE : 0);
    const unsigned marks = (unsigned)(drains + traced + is_followed_by_mark(queue, &work));
    const hq_status status = hqi_queue_reserve(queue, 1U + drains, size, marks);
    if (status != HQ_OK) {
        hqi_lock_give(&timeline->lock);
        return status;
    }
    if (drains)
        hqi_queue_append_drain(queue);
    if (traced)
        hqi_queue_append_mark(queue, HQI_NATIVE_TIMING, 0, NULL);
    if (submission->waits_for_turn) {
        submission->turn = (hqi_turn){.begin = signal_caller, .activity = "has awaited its caller"};
        submission->signal = (hqi_signal){0};
        work.turn = &submission->turn;
    }
    if (work.turn)
        hqi_timeline_append_turn(timeline, work.turn);
    return HQ_OK;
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
    hqi_timeline_append(&queue->timeline, work->type, work->size);
    if (is_on_stream(work))
        queue->dirty = true;
    hqi_mark *mark = NULL;
    if (is_followed_by_mark(queue, work)) {
        const bool traced = hqi_tracing();
        const hqi_native_kind kind =
            (traced ? HQI_NATIVE_TIMING : 0) | (queue->blocking ? HQI_NATIVE_SLEEPING : 0);
        mark = hqi_queue_append_mark(queue, kind, 0, traced ? work->name : NULL);
        queue->last_mark_unused = true;
    }
    /* Read under the lock: afterwards the work may run elsewhere and release the queue. */
    const bool caller_runs_it = blocks(queue, work);
    hqi_point end = {0};
    if (mark || caller_runs_it)
        end = hqi_point_retain(mark ? hqi_mark_point(mark) : hqi_timeline_now(&queue->timeline));
    const hqi_duty duty = hqi_queue_unlock(queue);

    for (size_t i = 0; mark && i < work->use_count; i++)
        hqi_buffer_use(work->uses[i].buffer, mark, i);
    if (caller_runs_it)
        return see_through(queue, submission, &duty, end);
    hqi_duty_drive(&duty);
    hqi_duty_stay(&duty);
    hqi_point_release(end);
    return HQ_OK;
}
