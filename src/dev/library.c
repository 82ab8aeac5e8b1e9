#include "dev/library.h"

#include "base/os.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static bool open_under(const char *home, const hqi_library *library, uv_lib_t *handle, char *path) {
    for (const char *const *file = library->files; home && *file; file++) {
        snprintf(path, PATH_MAX, "%s/lib/%s", home, *file);
        if (uv_dlopen(path, handle) == 0)
            return true;
        uv_dlclose(handle);
    }
    return false;
}

static hq_status open_file(const hqi_library *library, uv_lib_t *handle, char *path) {
    for (const char *const *stem = library->stems; *stem; stem++) {
        if (!hqi_find_loaded_library(*stem, path, PATH_MAX))
            continue;
        if (uv_dlopen(path, handle) == 0)
            return HQ_OK;
        uv_dlclose(handle);
    }
    char tried[HQI_MESSAGE_SIZE / 2] = "";
    char reason[HQI_MESSAGE_SIZE / 3] = "";
    for (const char *const *file = library->files; *file; file++) {
        snprintf(path, PATH_MAX, "%s", *file);
        if (uv_dlopen(path, handle) == 0)
            return HQ_OK;
        /* The first reason stands, unless a file that does exist fails for another one. */
        if (!*reason || strncmp(uv_dlerror(handle), path, strlen(path)) != 0)
            snprintf(reason, sizeof reason, "%s", uv_dlerror(handle));
        uv_dlclose(handle);
        const size_t used = strlen(tried);
        snprintf(tried + used, sizeof tried - used, "%s%s", used ? ", " : "", *file);
    }
    /* The variable chooses code to run, so a privileged program ignores it. */
    const char *chosen = library->home_variable ? secure_getenv(library->home_variable) : NULL;
    chosen = chosen && *chosen ? chosen : NULL;
    if (open_under(chosen, library, handle, path) ||
        open_under(library->home, library, handle, path))
        return HQ_OK;
    const size_t used = strlen(tried);
    if (library->home)
        snprintf(tried + used, sizeof tried - used, ", also in %s%s%s/lib", chosen ? chosen : "",
                 chosen ? "/lib and " : "", library->home);
    return HQI_ERROR(HQ_ERR_NO_DEVICE, "library not found: looked for %s (%s)", tried, reason);
}

hq_status hqi_library_load(const hqi_library *library) {
    uv_lib_t handle;
    char path[PATH_MAX];
    HQI_TRY(open_file(library, &handle, path));
    const char *missing = NULL;
    for (size_t i = 0; i < library->symbol_count && !missing; i++) {
        const hqi_symbol *symbol = &library->symbols[i];
        void *address = NULL;
        if (uv_dlsym(&handle, symbol->name, &address) != 0 && !symbol->optional)
            missing = symbol->name;
        memcpy(symbol->slot, &address, sizeof address);
    }
    handle.handle = NULL; /* frees libuv's error text and leaves the library loaded */
    uv_dlclose(&handle);
    if (missing)
        return HQI_ERROR(HQ_ERR_NO_DEVICE, "library too old: %s lacks %s", path, missing);
    return HQ_OK;
}
