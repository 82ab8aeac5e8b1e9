#include "stream/poller.h"

#include "base/deadline.h"
#include "base/spin.h"
#include "stream/settle.h"
#include "thread/crew.h"
#include "thread/venues.h"

enum { MAX_MARKS_AT_ONCE = 16 }; /* of one stream, before the others have their turn */

/* Asking about a stream takes some hundreds of nanoseconds, so this keeps the poller to a small
 * share of a core however many it has. */
#define PAUSE_PER_STREAM_NS (4 * HQI_MICROSECOND)

typedef struct {
    hq_device *device;
    hqi_list streams;
    size_t count;
    uint64_t news_ns;  /* when a stream last came, or a mark last completed */
    uint64_t swept_ns; /* when it last asked about all of them */
} poller;

/* How soon a stream is to be asked about again. */
typedef enum { AFTER_A_SLEEP, AT_ONCE, AFTER_A_YIELD } urgency;

static hqi_stream *stream_at(hqi_link *link) {
    return HQI_OWNER(link, hqi_stream, job.link);
}

/* False if there is nothing to watch, and the job is over. */
static bool take_arrivals(poller *self, uint64_t now_ns) {
    hqi_device_job *shared = &self->device->poller;
    hqi_lock_take(&shared->lock);
    for (hqi_link *link; (link = hqi_list_pop(&shared->inbox)); self->count++) {
        hqi_list_append(&self->streams, link);
        stream_at(link)->fresh_until_ns = now_ns + HQI_BRIEF_SPIN_NS;
        self->news_ns = now_ns;
    }
    shared->running = self->count > 0;
    if (self->count == 0)
        hqi_crew_expect_this_thread(); /* before anyone can ask for another */
    hqi_lock_give(&shared->lock);
    return self->count > 0;
}

/* Short work is worth a brief spin, as the shortest sleep is longer than it. */
static urgency urgency_of(const hqi_stream *stream, uint64_t now_ns) {
    if (hqi_progress_done(&stream->completed) < atomic_load(&stream->hard_until))
        return AFTER_A_YIELD;
    return now_ns < stream->fresh_until_ns ? AT_ONCE : AFTER_A_SLEEP;
}

/* Settles all the wanted marks that have ended. The stream is in no list. False if its watch has
 * ended or been passed on. */
static bool poll_stream(poller *self, hqi_stream *stream) {
    for (size_t left = MAX_MARKS_AT_ONCE; left > 0; left--) {
        hqi_mark *mark = hqi_stream_next_wanted(stream, false);
        if (!mark) {
            hqi_stream_end_watch(stream);
            return false;
        }
        hqi_wakeups wakeups = {0};
        const hqi_outcome outcome = hqi_mark_settle(mark, false, &wakeups);
        hqi_wakeups_flush(&wakeups);
        hqi_source_release(&mark->source);
        if (outcome == HQI_NEEDS_BLOCKING)
            hqi_dispatch_job(&stream->job);
        if (outcome != HQI_SETTLED)
            return outcome == HQI_STILL_RUNNING;
        self->news_ns = uv_hrtime();
    }
    stream->fresh_until_ns = self->news_ns + HQI_BRIEF_SPIN_NS;
    return true;
}

/* Asks about the urgent streams, or about all. Returns the greatest urgency that is left. */
static urgency sweep(poller *self, bool all, uint64_t now_ns) {
    urgency greatest = AFTER_A_SLEEP;
    for (size_t left = self->count; left > 0; left--) {
        hqi_stream *stream = stream_at(hqi_list_pop(&self->streams));
        if ((all || urgency_of(stream, now_ns) != AFTER_A_SLEEP) && !poll_stream(self, stream)) {
            self->count--;
            continue;
        }
        hqi_list_append(&self->streams, &stream->job.link);
        const urgency own = urgency_of(stream, now_ns);
        greatest = own > greatest ? own : greatest;
    }
    return greatest;
}

static uint64_t next_sweep(const poller *self) {
    const uint64_t interval_ns = hqi_poll_interval(self->news_ns);
    const uint64_t least_ns = self->count * PAUSE_PER_STREAM_NS;
    return self->swept_ns + (interval_ns > least_ns ? interval_ns : least_ns);
}

static void poll_device(hqi_job *job, hqi_list *released) {
    (void)released;
    poller self = {.device = HQI_OWNER(job, hq_device, poller.job)};
    for (uint64_t due_ns = 0;;) {
        const unsigned calls = atomic_load(&self.device->poller_calls);
        const uint64_t now_ns = uv_hrtime();
        if (!take_arrivals(&self, now_ns))
            return;
        if (now_ns >= due_ns)
            self.swept_ns = now_ns;
        const urgency greatest = sweep(&self, now_ns >= due_ns, now_ns);
        due_ns = next_sweep(&self);
        if (greatest == AFTER_A_YIELD)
            hqi_yield();
        else if (greatest == AFTER_A_SLEEP && self.count > 0)
            hqi_futex_wait(&self.device->poller_calls, calls, hqi_time_left(due_ns));
    }
}

void hqi_poller_nudge(hq_device *device) {
    atomic_fetch_add(&device->poller_calls, 1);
    hqi_futex_wake(&device->poller_calls);
}

void hqi_poller_add(hqi_stream *stream) {
    hq_device *device = stream->device; /* the stream may be gone as soon as it is handed over */
    if (!hqi_device_job_give(&device->poller, poll_device, &stream->job.link))
        hqi_poller_nudge(device);
}
