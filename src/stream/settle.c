#include "stream/settle.h"

#include "dev/health.h"
#include "trace/trace.h"

enum { LOOK_AHEAD = 128 };

/* Threads that are raising a stream's count and firing its waiters. */
static atomic_uint completing;

bool hqi_marks_are_completing(void) {
    return atomic_load(&completing) > 0;
}

/* HQ_ERR_UNSUPPORTED if only a blocking call can tell, or only one for the whole stream. */
static hq_status ask_runtime(const hqi_mark *mark, bool may_block) {
    hqi_stream *stream = mark->stream;
    hq_status status = HQ_ERR_UNSUPPORTED;
    if (hqi_stream_is_blind(stream))
        status = HQ_NOT_READY;
    else if (may_block && mark->native && hqi_stream_can_block(stream))
        HQI_CALL(status, stream->device, event_sync, &stream->site, mark->native);
    else if (mark->native && hqi_stream_table(stream)->event_query)
        HQI_CALL(status, stream->device, event_query, &stream->site, mark->native);
    return status;
}

/* The observer's. Whether the verdict on a mark will come by polling on. A runtime that gives it
 * only for an idle stream does so in the end, unless the stream is being given more work. */
static bool verdict_will_come(hqi_mark *mark) {
    hqi_stream *stream = mark->stream;
    if (!mark->native || hqi_stream_can_block(stream) || atomic_load(&stream->shared))
        return false;
    const unsigned work_count = atomic_load(&stream->work_count);
    if (!atomic_exchange(&mark->awaits_verdict, true))
        mark->work_count = work_count;
    return mark->work_count == work_count;
}

/* The observer's. Like ask_runtime, but waits for the whole stream if it must and may. That answers
 * for the later marks too, and so `*last` becomes the newest. */
static hq_status get_verdict(hqi_mark *mark, bool may_block, hqi_mark **last) {
    hqi_stream *stream = mark->stream;
    hq_status status = ask_runtime(mark, may_block);
    if (status != HQ_ERR_UNSUPPORTED)
        return status;
    if (!may_block)
        return verdict_will_come(mark) ? HQ_NOT_READY : status;
    if (!mark->position.source) /* a wrapped event has no stream */
        return HQ_NOT_READY;
    hqi_lock_take(&stream->lock);
    *last = stream->newest;
    hqi_lock_give(&stream->lock);
    HQI_CALL(status, stream->device, stream_sync, &stream->site);
    return status;
}

/* The observer's. No unseen mark leaves the list meanwhile, so the links between them stay. */
static hqi_mark *first_unseen(hqi_stream *stream) {
    hqi_lock_take(&stream->lock);
    hqi_mark *mark = stream->oldest;
    while (hqi_mark_is_seen(mark))
        mark = mark->next;
    hqi_lock_give(&stream->lock);
    return mark;
}

/* The observer's. Fails the earliest mark that the fault may lie before; later ones inherit. */
static void assign_fault(hqi_mark *last, hq_status status) {
    hqi_stream *stream = last->stream;
    hqi_cause queue = {.subject = hqi_format("a wrapped event")};
    if (last->position.source) {
        last->position.source->type->explain(last->position, &queue);
        hqi_point_release(queue.awaited);
    }
    hqi_failure *failure =
        hqi_failure_create(status == HQ_ERR_CANCELLED ? status : HQ_ERR_BACKEND,
                           hq_last_error_code(), "device work of %s failed on %s: %s",
                           queue.subject.text, stream->device->name, hq_last_error());
    hqi_device_suspect(stream->device, failure->code);

    hqi_mark *mark = first_unseen(stream);
    if (!(stream->site.traits & HQ_BACKEND_FAULTS_ONCE)) {
        while (mark != last && ask_runtime(mark, !hqi_stream_table(stream)->event_query) == HQ_OK)
            mark = mark->next;
    }
    hqi_lock_take(&stream->lock);
    hqi_source_fail(&mark->source, 0, failure);
    hqi_lock_give(&stream->lock);
    hqi_failure_release(failure);
}

/* On the host's clock. */
static uint64_t traced_time(const hqi_mark *mark) {
    hqi_stream *stream = mark->stream;
    hq_status status = HQ_ERR_UNSUPPORTED;
    double milliseconds = 0;
    if (stream->anchor && (mark->kind & HQI_NATIVE_TIMING) && mark->native)
        HQI_CALL(status, stream->device, event_elapsed, &stream->site, stream->anchor, mark->native,
                 &milliseconds);
    if (status != HQ_OK || milliseconds < 0)
        return uv_hrtime();
    return stream->anchor_ns + (uint64_t)(milliseconds * (double)HQI_MILLISECOND);
}

/* The observer's. */
static void trace_up_to(const hqi_mark *last) {
    hqi_stream *stream = last->stream;
    for (const hqi_mark *mark = first_unseen(stream);; mark = mark->next) {
        if (mark->kind & HQI_NATIVE_TIMING) {
            const uint64_t time = traced_time(mark);
            if (mark->traced)
                hqi_trace_add(
                    (hqi_trace_entry){mark->source.failure ? HQI_TRACE_FAILED : HQI_TRACE_WORK,
                                      stream->track, 0, stream->previous_mark_ns, time},
                    mark->traced);
            if (mark->source.trace_id)
                hqi_trace_add((hqi_trace_entry){HQI_TRACE_RECORDING, stream->track,
                                                mark->source.trace_id, time, time},
                              "record");
            stream->previous_mark_ns = time;
        }
        if (mark == last)
            return;
    }
}

static hqi_outcome see(hqi_mark *mark, bool may_block) {
    hqi_stream *stream = mark->stream;
    if (hqi_mark_is_seen(mark))
        return HQI_SETTLED;
    if (may_block)
        uv_mutex_lock(&stream->observer);
    else if (uv_mutex_trylock(&stream->observer) != 0)
        return HQI_STILL_RUNNING;

    hqi_outcome outcome = HQI_SETTLED;
    if (!hqi_mark_is_seen(mark)) {
        hqi_mark *last = mark;
        hq_status status = get_verdict(mark, may_block, &last);
        if (status < HQ_OK && (status != HQ_ERR_UNSUPPORTED || may_block)) {
            assign_fault(mark, status);
            /* If only the question failed, the work still uses its event and its buffers. */
            last = mark;
            status = get_verdict(mark, may_block, &last);
        }
        if (status == HQ_NOT_READY) {
            outcome = HQI_STILL_RUNNING;
        } else if (status == HQ_ERR_UNSUPPORTED && !may_block) {
            outcome = HQI_NEEDS_BLOCKING;
        } else {
            if (stream->track)
                trace_up_to(last);
            hqi_happens_before(&stream->seen);
            hqi_stream_take_custody(stream);
            atomic_store(&stream->seen, last->position.count);
            hqi_stream_give_custody(stream);
        }
    }
    uv_mutex_unlock(&stream->observer);
    return outcome;
}

/* Under the lock. The first incomplete mark that this one waited for, or NULL. */
static hqi_mark *pass_waits(hqi_mark *mark) {
    for (; mark->waits_passed < mark->waits.count; mark->waits_passed++) {
        const hqi_point wait = mark->waits.items[mark->waits_passed];
        if (!hqi_wait_is_over(wait))
            return hqi_source_mark(wait.source);
        hqi_happens_before(&mark->issued); /* another thread may pass the next wait */
        hqi_source_fail(&mark->source, 0, hqi_wait_failure(wait));
    }
    return NULL;
}

/* Under the lock. Asking about a later awaited mark of a stream answers for the earlier ones. The
 * search is short, as the hub of a barrier has waited for thousands of different streams. */
static hqi_mark *later_of_same_stream(const hqi_stream *stream, hqi_mark *blocker) {
    size_t left = LOOK_AHEAD;
    for (const hqi_mark *mark = stream->oldest; left > 0 && mark && hqi_mark_is_seen(mark);
         mark = mark->next) {
        left--;
        for (size_t i = mark->waits_passed; left > 0 && i < mark->waits.count; i++, left--) {
            hqi_mark *other = hqi_source_mark(mark->waits.items[i].source);
            if (other->stream == blocker->stream && other->position.count > blocker->position.count)
                blocker = other;
        }
    }
    return blocker;
}

/* For the thread sanitizer: a mark follows its issue, what the observer has seen in the driver, and
 * the marks before it with their waits. The stream's progress skips counts, so each is named. */
static void announce_end(const hqi_mark *mark) {
    const hqi_stream *stream = mark->stream;
    hqi_happens_after(&mark->issued);
    hqi_happens_after(&stream->seen);
    hqi_happens_before(&stream->seen);
    hqi_happens_before(hqi_progress_key(&stream->completed, mark->position.count));
}

/* Under the lock. Takes the oldest mark off the list with its final status. */
static void complete_oldest(hqi_stream *stream, uint64_t now) {
    hqi_mark *mark = stream->oldest;
    hqi_failure *fault = atomic_load(&stream->fault);
    hqi_source_fail(&mark->source, 0, fault);
    if (!fault && mark->source.failure)
        atomic_store(&stream->fault, hqi_failure_retain(mark->source.failure));
    mark->source.ended_ns = now;
    announce_end(mark);
    stream->oldest = mark->next;
    stream->pending--;
    stream->pending_to_poll = hqi_min(stream->pending_to_poll, stream->pending);
    if (!mark->held) /* a wrapped event, which the caller keeps alive */
        hqi_source_retain(&mark->source);
    mark->held = true;
}

/* Completes the seen marks. Returns an owned mark of another stream that stands in the way. */
static hqi_mark *complete_seen(hqi_stream *stream, hqi_wakeups *wakeups) {
    const uint64_t now = uv_hrtime();
    hqi_mark *blocker = NULL;
    hqi_mark *last = NULL;
    hqi_lock_take(&stream->lock);
    hqi_mark *first = stream->oldest;
    while (stream->oldest && hqi_mark_is_seen(stream->oldest) &&
           !(blocker = pass_waits(stream->oldest))) {
        last = stream->oldest;
        complete_oldest(stream, now);
    }
    if (blocker && !hqi_mark_is_seen(blocker))
        blocker = later_of_same_stream(stream, blocker);
    if (blocker)
        hqi_source_retain(&blocker->source);
    if (last) {
        last->next = NULL;
        atomic_fetch_add(&completing, 1);
        hqi_progress_advance(&stream->completed, last->position.count, wakeups);
        atomic_fetch_sub(&completing, 1);
    }
    hqi_lock_give(&stream->lock);

    for (hqi_mark *next = last ? first : NULL; next;) {
        hqi_mark *mark = next;
        next = mark->next;
        hqi_points_clear(&mark->waits);
        hqi_source_release(&mark->source);
    }
    return blocker;
}

static bool is_complete(hqi_mark *mark) {
    return hqi_point_is_complete(hqi_mark_point(mark));
}

/* Each blocker was issued before the mark that it blocks, so this walk ends. It keeps its own
 * stack, as the chain of waits can be of any length. Without memory for that, it finds its way back
 * by starting again. */
hqi_outcome hqi_mark_settle(hqi_mark *mark, bool may_block, hqi_wakeups *wakeups) {
    hqi_outcome outcome = see(mark, may_block);
    hqi_points way_back = {0};
    hqi_mark *current = NULL; /* owned; NULL stands for `mark` */
    while (outcome == HQI_SETTLED && !is_complete(mark)) {
        hqi_mark *next = complete_seen((current ? current : mark)->stream, wakeups);
        if (next && is_complete(current ? current : mark)) { /* it blocks only a later mark */
            hqi_source_release(&next->source);
            next = NULL;
        }
        if (current && next && hqi_points_reserve(&way_back, 1))
            way_back.items[way_back.count++] = hqi_mark_point(current);
        else if (current)
            hqi_source_release(&current->source);
        current = next || way_back.count == 0
                      ? next
                      : hqi_source_mark(way_back.items[--way_back.count].source);
        if (next)
            outcome = see(next, may_block);
    }
    if (current)
        hqi_source_release(&current->source);
    hqi_points_clear(&way_back);
    return outcome;
}
