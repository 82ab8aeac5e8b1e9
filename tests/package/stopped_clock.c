/* Linked with the toy back end, this gives all its events the same time, as some runtimes do. */
#include <hq/backend.h>

/* NOLINTBEGIN(bugprone-reserved-identifier): the linker fixes these names. */
hq_status __real_hq_backend_register(const hq_backend *backend);
hq_status __wrap_hq_backend_register(const hq_backend *backend);
/* NOLINTEND(bugprone-reserved-identifier) */

static hq_status no_time(const hq_backend_site *site, void *start, void *stop,
                         double *milliseconds) {
    (void)site;
    (void)start;
    (void)stop;
    *milliseconds = 0;
    return HQ_OK;
}

hq_status __wrap_hq_backend_register(const hq_backend *backend) {
    hq_backend table = *backend;
    table.event_elapsed = no_time;
    return __real_hq_backend_register(&table);
}
