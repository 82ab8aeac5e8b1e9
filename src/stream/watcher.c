#include "stream/watcher.h"

#include "stream/poller.h"
#include "stream/settle.h"
#include "thread/crew.h"
#include "thread/venues.h"

/* A thread that sleeps in the runtime hears of a completion soonest and costs no CPU, but serves
 * one stream. So a device has only this many, unless the runtime cannot be asked in another way. */
enum { MAX_SLEEPING_WATCHERS = 2 };

/* False if the watch has ended. */
static bool sleep_on_next_mark(hqi_stream *stream) {
    hqi_mark *mark = hqi_stream_next_wanted(stream, true);
    if (!mark)
        return false;
    hqi_wakeups wakeups = {0};
    hqi_mark_settle(mark, true, &wakeups);
    hqi_wakeups_flush(&wakeups);
    hqi_source_release(&mark->source);
    return true;
}

/* For the poller, which has met a mark that it cannot settle. */
static void sleep_once(hqi_job *job, hqi_list *released) {
    (void)released;
    hqi_stream *stream = HQI_OWNER(job, hqi_stream, job);
    if (sleep_on_next_mark(stream))
        hqi_poller_add(stream);
    else
        hqi_stream_end_watch(stream);
}

static void sleep_throughout(hqi_job *job, hqi_list *released) {
    (void)released;
    hqi_stream *stream = HQI_OWNER(job, hqi_stream, job);
    while (sleep_on_next_mark(stream))
        continue;
    hqi_crew_expect_this_thread();
    atomic_fetch_sub(&stream->device->sleeping_watchers, 1);
    hqi_stream_end_watch(stream);
}

static bool take_sleeping_watcher(hqi_stream *stream) {
    if (!hqi_stream_can_block(stream))
        return false;
    atomic_uint *count = &stream->device->sleeping_watchers;
    if (atomic_fetch_add(count, 1) < MAX_SLEEPING_WATCHERS ||
        !hqi_stream_table(stream)->event_query)
        return true;
    atomic_fetch_sub(count, 1);
    return false;
}

static void begin_watch(hqi_stream *stream) {
    hqi_stream_begin_watch(stream);
    const bool sleeps = take_sleeping_watcher(stream);
    stream->job.run = sleeps ? sleep_throughout : sleep_once;
    stream->job.venue = HQI_VENUE_SERVICE;
    if (sleeps)
        hqi_dispatch_job(&stream->job);
    else
        hqi_poller_add(stream);
}

void hqi_mark_demand(hqi_mark *mark, hqi_haste haste) {
    hqi_stream *stream = mark->stream;
    const uint64_t count = mark->position.count;
    hqi_lock_take(&stream->lock);
    mark->wanted = true;
    mark->polled_hard |= (haste & HQI_HASTE_POLL_HARD) != 0;
    const bool pending =
        atomic_load(&mark->issued) && hqi_progress_done(&stream->completed) < count;
    const bool begins = pending && !stream->watched;
    const bool harder = pending && mark->polled_hard && atomic_load(&stream->hard_until) < count;
    if (pending) {
        if (!mark->held)
            hqi_source_retain(&mark->source);
        mark->held = true;
        stream->watched = true;
        if (stream->wanted < count)
            stream->wanted = count;
    }
    if (harder)
        atomic_store(&stream->hard_until, count);
    hqi_lock_give(&stream->lock);

    if (begins)
        begin_watch(stream);
    else if (harder)
        hqi_poller_nudge(stream->device);
}
