#include "dev/device.h"

#include "base/process.h"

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

hq_status hqi_device_require_native(const hq_device *device, const char *thing) {
    if (device->is_cpu)
        return HQI_ERROR(HQ_ERR_UNSUPPORTED, "%s has no native %s", device->name, thing);
    return HQ_OK;
}

hq_status hqi_scope_enter(hqi_scope *scope, const hq_device *device, const hq_backend_site *site) {
    *scope = (hqi_scope){&device->backend->table, site, 0};
    if (hqi_exiting())
        return HQI_ERROR(HQ_ERR_CANCELLED, "the process is exiting");
    return scope->table->enter ? scope->table->enter(site, &scope->saved) : HQ_OK;
}

void hqi_scope_leave(const hqi_scope *scope) {
    if (scope->table->enter)
        scope->table->leave(scope->site, scope->saved);
}
