#include "dev/device.h"

#include "thread/venues.h"

#include <hq/device.h>

const char *hq_device_name(const hq_device *device) {
    return device ? device->name : "";
}

const char *hq_device_backend(const hq_device *device) {
    return device ? device->backend->name : "";
}

const char *hq_device_model(const hq_device *device) {
    return device ? device->model : "";
}

hq_status hqi_backend_check_fork(const hqi_backend *backend) {
    if (hqi_backend_is_inherited(backend))
        return HQI_ERROR(HQ_ERR_STATE,
                         "%s cannot be used in a child that was forked after its runtime was "
                         "loaded; fork before opening or listing devices, or exec",
                         backend->name);
    return HQ_OK;
}

hq_status hqi_device_require_native(const hq_device *device, const char *thing) {
    if (device->is_cpu)
        return HQI_ERROR(HQ_ERR_UNSUPPORTED, "%s has no native %s", device->name, thing);
    return HQ_OK;
}

bool hqi_device_job_give(hqi_device_job *self, hqi_job_fn run, hqi_link *link) {
    hqi_lock_take(&self->lock);
    hqi_list_append(&self->inbox, link);
    const bool starts = !self->running;
    self->running = true;
    hqi_lock_give(&self->lock);
    if (starts) {
        self->job.run = run;
        self->job.venue = HQI_VENUE_SERVICE;
        hqi_dispatch_job(&self->job);
    }
    return starts;
}

hq_status hqi_scope_enter(hqi_scope *scope, const hq_device *device, const hq_backend_site *site) {
    *scope = (hqi_scope){&device->backend->table, site, 0};
    hqi_expect_no_lock("a vendor call");
    HQI_TRY(hqi_backend_check_fork(device->backend));
    if (hqi_exiting())
        return HQI_ERROR(HQ_ERR_CANCELLED, "the process is exiting");
    return scope->table->enter ? scope->table->enter(site, &scope->saved) : HQ_OK;
}

void hqi_scope_leave(const hqi_scope *scope) {
    if (scope->table->enter)
        scope->table->leave(scope->site, scope->saved);
}
