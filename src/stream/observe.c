#include "stream/observe.h"

#include "base/spin.h"
#include "dev/event_pool.h"
#include "stream/settle.h"
#include "stream/watcher.h"

void hqi_mark_poll(hqi_mark *mark) {
    if (!atomic_load(&mark->issued))
        return;
    hqi_wakeups wakeups = {0};
    const hqi_outcome outcome = hqi_mark_settle(mark, false, &wakeups);
    hqi_wakeups_flush(&wakeups);
    /* A caller that asks only after giving more work would never find the stream idle. */
    if (outcome == HQI_NEEDS_BLOCKING || atomic_load(&mark->awaits_verdict))
        hqi_mark_demand(mark, HQI_HASTE_NONE);
}

static bool ends_within_a_spin(hqi_mark *mark) {
    for (hqi_spin spin = {0}; hqi_spin_briefly_timed(&spin);) {
        if (hqi_point_poll(hqi_mark_point(mark)))
            return true;
    }
    return false;
}

/* Outside the observer's lock, so that others can still ask. The poll finds any fault again. */
void hqi_mark_block(hqi_mark *mark) {
    hqi_stream *stream = mark->stream;
    if (!atomic_load(&mark->issued) || !mark->native ||
        (stream->site.traits & HQ_BACKEND_FAULTS_ONCE))
        return;
    /* Where the runtime always sleeps, its kernels may need this core. Where that takes a special
     * event, the wake-up is an interrupt, and slower than short work. */
    if (!hqi_stream_can_block(stream) &&
        (!hqi_native_sleeps(stream->device, mark->kind) || ends_within_a_spin(mark)))
        return;
    hq_status status = HQ_OK;
    HQI_CALL(status, stream->device, event_sync, &stream->site, mark->native);
    (void)status;
    hqi_mark_poll(mark);
}
