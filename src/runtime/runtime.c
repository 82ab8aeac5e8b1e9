/* The library as a whole. */
#include "base/deadline.h"
#include "dev/opening.h"
#include "dev/registry.h"
#include "event/callback.h"
#include "order/frame.h"
#include "queue/fanout.h"
#include "queue/orphans.h"
#include "thread/pool.h"

#include <hq/runtime.h>

#define TEXT(number) #number
#define VERSION(major, minor, patch) TEXT(major) "." TEXT(minor) "." TEXT(patch)

const char *hq_version(void) {
    return VERSION(HQ_VERSION_MAJOR, HQ_VERSION_MINOR, HQ_VERSION_PATCH);
}

static bool has_work(void) {
    bool busy = hqi_callbacks_pending();
    for (size_t i = 0; !busy && hqi_known_device(i); i++)
        busy = hqi_device_is_busy(hqi_known_device(i));
    return busy;
}

/* Tasks and callbacks may give more work, so it takes as many rounds as they need. */
static hq_status end_all_work(hqi_sync *sync) {
    const uint64_t started_ns = uv_hrtime();
    const uint64_t deadline = hqi_sync_deadline(sync);
    for (;;) {
        for (size_t i = 0; hqi_known_device(i); i++)
            HQI_TRY(hqi_device_drain(hqi_known_device(i), sync));
        /* At the deadline, a callback that is about to return still gets the pool's grace. */
        const bool last_round = hqi_time_left(deadline) == 0;
        if ((last_round || !has_work()) && hqi_pool_stop(deadline) && !has_work())
            return HQ_OK;
        if (last_round)
            return hqi_sync_timed_out(sync);
        hqi_nap(hqi_poll_interval(started_ns));
    }
}

hq_status hq_shutdown(uint64_t timeout_ns) {
    HQI_TRY(hqi_check_process());
    if (hqi_top_frame || hqi_pool_owns_this_thread())
        return HQI_ERROR(HQ_ERR_DEADLOCK,
                         "hq_shutdown would wait for ever: it was called from a task or callback");
    hqi_sync sync = {.call = __func__, .timeout_ns = timeout_ns};
    HQI_TRY(end_all_work(&sync));
    for (size_t i = 0; hqi_known_device(i); i++) {
        hqi_orphans_clear(hqi_known_device(i));
        hqi_device_trim(hqi_known_device(i));
    }
    hqi_backends_unload();
    hqi_chunks_trim();
    hqi_trace_flush();
    return HQ_OK;
}
