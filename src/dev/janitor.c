#include "dev/janitor.h"

#include "thread/crew.h"
#include "thread/venues.h"

static void run_all(hqi_job *job, hqi_list *released) {
    hqi_device_job *janitor = HQI_OWNER(job, hqi_device_job, job);
    for (;;) {
        hqi_lock_take(&janitor->lock);
        hqi_job *next = hqi_jobs_pop(&janitor->inbox);
        janitor->running = next != NULL;
        if (!next)
            hqi_crew_expect_this_thread(); /* before anyone can ask for another */
        hqi_lock_give(&janitor->lock);
        if (!next)
            return;
        next->run(next, released);
        hqi_dispatch(released);
    }
}

void hqi_janitor_add(hq_device *device, hqi_job *job) {
    hqi_device_job_give(&device->janitor, run_all, &job->link);
}

bool hqi_janitor_is_busy(hq_device *device) {
    hqi_lock_take(&device->janitor.lock);
    const bool busy = device->janitor.running;
    hqi_lock_give(&device->janitor.lock);
    return busy;
}
