/* The list of back ends: the CPU, the built-in ones, then those that were registered. */
#pragma once

#include "dev/device.h"

/* NULL past the last. */
hqi_backend *hqi_backend_at(size_t index);

/* NULL if there is none. */
hqi_backend *hqi_backend_named(const char *name);

/* Copies a table that has been vetted to the end of the list, unless its name is taken. */
hq_status hqi_backend_add(const hq_backend *table);

/* Under its mutex. Loads the runtime unless that is done, and tries again after a failure. */
hq_status hqi_backend_load(hqi_backend *backend);

/* Under its mutex. Adds a device that is not listed; NULL if there is no room. */
hq_device *hqi_backend_add_wrapped(hqi_backend *backend, void *context, void *native_device);

/* Unloads each back end whose devices are all closed. */
void hqi_backends_unload(void);

/* Walks every device known so far, loading nothing; NULL past the last. */
hq_device *hqi_known_device(size_t index);
