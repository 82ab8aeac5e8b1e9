#include "stream/observe.h"

#include "base/deadline.h"
#include "base/spin.h"
#include "stream/settle.h"
#include "thread/pool.h"

void hqi_mark_poll(hqi_mark *mark) {
    if (!atomic_load(&mark->issued))
        return;
    hqi_wakeups wakeups = {0};
    const hqi_outcome outcome = hqi_mark_settle(mark, false, &wakeups);
    hqi_wakeups_flush(&wakeups);
    if (outcome == HQI_NEEDS_WATCHER)
        hqi_mark_demand(mark);
}

/* Outside the observer's lock, so that others can still ask. The poll finds any fault again. */
void hqi_mark_block(hqi_mark *mark) {
    hqi_stream *stream = mark->stream;
    if (!atomic_load(&mark->issued) || !mark->native || !hqi_stream_can_block(stream) ||
        (stream->site.traits & HQ_BACKEND_FAULTS_ONCE))
        return;
    hq_status status = HQ_OK;
    hqi_pool_block();
    HQI_CALL(status, stream->device, event_sync, &stream->site, mark->native);
    hqi_pool_unblock();
    (void)status;
    hqi_mark_poll(mark);
}

/* The owned mark to wait for next; NULL ends the watch. A blocking call cannot be called off, so it
 * must not skip a mark that anyone could still ask for: one with a reference besides the list's. */
static hqi_mark *next_to_watch(hqi_stream *stream, bool will_block) {
    hqi_lock_take(&stream->lock);
    hqi_mark *mark = NULL;
    if (hqi_progress_done(&stream->completed) < stream->wanted) {
        /* A mark without an event takes such a call too, and is always the newest. */
        will_block |= !stream->newest->native;
        mark = stream->oldest;
        while (!mark->wanted && !(will_block && atomic_load(&mark->source.refs) > 1))
            mark = mark->next;
        hqi_source_retain(&mark->source);
    }
    stream->watched = mark != NULL;
    hqi_lock_give(&stream->lock);
    return mark;
}

static hqi_job *watch(hqi_job *job) {
    hqi_stream *stream = HQI_OWNER(job, hqi_stream, job);
    const bool will_block = hqi_stream_can_block(stream);
    hqi_wakeups wakeups = {0};
    hqi_spin spin = {0};
    for (;;) {
        const unsigned demands = atomic_load(&stream->demands);
        hqi_mark *mark = next_to_watch(stream, will_block);
        if (!mark)
            break;
        hqi_wakeups_flush(&wakeups);
        const bool brief = !will_block && mark->native && spin.elapsed_ns < HQI_BRIEF_SPIN_NS &&
                           !(spin.started_ns && hqi_pool_has_jobs());
        if (!brief)
            hqi_pool_block();
        if (hqi_mark_settle(mark, true, &wakeups) == HQI_SETTLED) {
            spin = (hqi_spin){0};
        } else if (brief || !spin.started_ns) {
            hqi_spin_yield(&spin);
        } else {
            hqi_wakeups_flush(&wakeups);
            hqi_futex_wait(&stream->demands, demands, hqi_poll_interval(spin.started_ns));
        }
        hqi_wakeups_run(&wakeups);
        hqi_source_release(&mark->source);
    }
    hqi_stream_release(stream);
    return hqi_pool_push_all_but_one(&wakeups.jobs);
}

void hqi_mark_demand(hqi_mark *mark) {
    hqi_stream *stream = mark->stream;
    hqi_lock_take(&stream->lock);
    const bool pending =
        atomic_load(&mark->issued) && hqi_progress_done(&stream->completed) < mark->position.count;
    const bool start = pending && !stream->watched;
    /* A watcher that naps over a later mark should turn to this one now. */
    const bool nudge = pending && !start && !mark->wanted && mark->position.count < stream->wanted;
    mark->wanted = true;
    if (pending) {
        if (!mark->held)
            hqi_source_retain(&mark->source);
        mark->held = true;
        stream->watched = true;
        if (stream->wanted < mark->position.count)
            stream->wanted = mark->position.count;
    }
    hqi_lock_give(&stream->lock);

    if (start) {
        hqi_refs_add(&stream->refs, 1);
        stream->job = (hqi_job){.run = watch, .urgent = true};
        hqi_pool_push(&stream->job);
    } else if (nudge) {
        atomic_fetch_add(&stream->demands, 1);
        hqi_futex_wake(&stream->demands);
    }
}
