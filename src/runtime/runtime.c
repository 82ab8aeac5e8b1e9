/* The library as a whole. */
#include "base/deadline.h"
#include "dev/janitor.h"
#include "dev/opening.h"
#include "dev/registry.h"
#include "event/callback.h"
#include "event/import.h"
#include "memory/cache.h"
#include "order/frame.h"
#include "queue/fanout.h"
#include "queue/orphans.h"
#include "queue/route.h"
#include "thread/thread.h"
#include "thread/venues.h"

#include <hq/runtime.h>

/* To the user a release takes no time, so even a shutdown that only polls waits for its free. */
#define GRACE_FOR_FREES_NS (100 * HQI_MILLISECOND)

#define TEXT(number) #number
#define VERSION(major, minor, patch) TEXT(major) "." TEXT(minor) "." TEXT(patch)

const char *hq_version(void) {
    return VERSION(HQ_VERSION_MAJOR, HQ_VERSION_MINOR, HQ_VERSION_PATCH);
}

static bool has_work(void) {
    bool busy = hqi_callbacks_pending() || hqi_imports_pending();
    for (size_t i = 0; !busy && hqi_known_device(i); i++)
        busy = hqi_device_is_busy(hqi_known_device(i));
    return busy;
}

/* Whether hq's own threads may be waiting for a runtime. */
static bool serves_a_device(void) {
    bool busy = hqi_routes_exist(); /* first, as a route ends by giving the janitors work */
    for (size_t i = 0; !busy && hqi_known_device(i); i++) {
        hq_device *device = hqi_known_device(i);
        busy = hqi_janitor_is_busy(device) || atomic_load(&device->watched_streams) > 0;
    }
    return busy;
}

/* False if they were empty. */
static bool trim_caches(void) {
    bool any = false;
    for (size_t i = 0; hqi_known_device(i); i++) {
        if (!hqi_backend_is_inherited(hqi_known_device(i)->backend))
            any |= hqi_cache_trim(hqi_known_device(i));
    }
    return any;
}

/* Tasks and callbacks may give more work, so it takes as many rounds as they need. The timeout is
 * for the user's work: threads that only have to end are always waited for. */
static hq_status end_all_work(hqi_sync *sync) {
    const uint64_t started_ns = uv_hrtime();
    const uint64_t deadline = hqi_sync_deadline(sync);
    for (;;) {
        for (size_t i = 0; hqi_known_device(i); i++) {
            if (!hqi_backend_is_inherited(hqi_known_device(i)->backend))
                HQI_TRY(hqi_device_drain(hqi_known_device(i), sync));
        }
        hqi_routes_close_idle(NULL);
        if (!trim_caches() && !has_work() && !serves_a_device() && hqi_threads_stop() &&
            !has_work() && !trim_caches())
            return HQ_OK;
        const bool frees_are_late =
            uv_hrtime() - started_ns > GRACE_FOR_FREES_NS && serves_a_device();
        if (hqi_time_left(deadline) == 0 && (has_work() || frees_are_late))
            return hqi_sync_timed_out(sync);
        hqi_sync_check_alarm(sync);
        hqi_nap(hqi_poll_interval(started_ns));
    }
}

hq_status hq_shutdown(uint64_t timeout_ns) {
    HQI_TRY(hqi_check_process());
    if (hqi_top_frame || hqi_thread_is_ours)
        return HQI_ERROR(HQ_ERR_DEADLOCK,
                         "hq_shutdown would wait for ever: it was called from a task or callback");
    hqi_sync sync = {.call = __func__, .timeout_ns = timeout_ns};
    HQI_TRY(end_all_work(&sync));
    for (size_t i = 0; hqi_known_device(i); i++) {
        hqi_orphans_clear(hqi_known_device(i));
        hqi_device_rest(hqi_known_device(i));
    }
    hq_last_error_drop_object();
    hqi_backends_unload();
    hqi_chunks_trim();
    hqi_trace_flush();
    hqi_check_print_failures();
    return HQ_OK;
}
