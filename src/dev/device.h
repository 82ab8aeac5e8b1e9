/* Devices and their back ends. Both live in static storage and are never freed. */
#pragma once

#include "base/error.h"
#include "base/list.h"
#include "base/lock.h"

#include <hq/backend.h>

#include <uv.h>

enum { HQI_BACKEND_NAME_SIZE = 16 };

typedef struct hqi_backend {
    hq_backend table; /* with no `load` for the CPU, and for a back end that was not built */
    char name[HQI_BACKEND_NAME_SIZE];
    uv_mutex_t mutex; /* guards the rest, and opening and closing its devices */
    bool tried;
    bool loaded;
    unsigned device_count;
    hq_device *devices;
} hqi_backend;

/* Native events of one kind that are ready to be recorded again. */
typedef struct hqi_spare_events {
    void **items;
    size_t count;
    size_t capacity;
    size_t created; /* spare or in use */
} hqi_spare_events;

struct hq_device {
    hqi_backend *backend;
    bool is_cpu;
    char name[32];
    char model[128];

    bool open;            /* under the back end's mutex */
    atomic_size_t users;  /* streams and buffers; rises only under that mutex */
    hq_backend_site site; /* fixed while it has users */
    atomic_uint frees_under_way;

    hqi_lock events_lock;
    hqi_spare_events events[2]; /* under events_lock; [1] are timing events */

    hqi_lock queues_lock; /* guards the rest */
    hqi_list queues;      /* until they are released and their work has ended */
    size_t queue_count;
    hqi_list orphans; /* queues beyond that, with a failure that nobody has been given */
    size_t orphan_count;
    uint64_t queues_created;
    uint32_t trace_id;
};

/* HQ_ERR_UNSUPPORTED on a CPU device, which has no native `thing`. */
hq_status hqi_device_require_native(const hq_device *device, const char *thing);

/* Brackets vendor calls. */
typedef struct hqi_scope {
    const hq_backend *table;
    const hq_backend_site *site;
    uintptr_t saved;
} hqi_scope;

hq_status hqi_scope_enter(hqi_scope *scope, const hq_device *device, const hq_backend_site *site);
void hqi_scope_leave(const hqi_scope *scope);

/* Sets `status` to the result of one table entry, called with `site` and the other arguments. */
#define HQI_CALL(status, device, entry, ...)                                                       \
    do {                                                                                           \
        hqi_scope call_scope;                                                                      \
        (status) = hqi_scope_enter(&call_scope, device, HQI_FIRST(__VA_ARGS__, 0));                \
        if ((status) == HQ_OK) {                                                                   \
            (status) = call_scope.table->entry(__VA_ARGS__);                                       \
            hqi_scope_leave(&call_scope);                                                          \
        }                                                                                          \
    } while (0)

/* The same for an entry that frees something and has no result. It tries twice to enter, as
 * nobody would hear of the leak. */
#define HQI_CALL_VOID(device, entry, ...)                                                          \
    do {                                                                                           \
        hqi_scope call_scope;                                                                      \
        hq_status entered = hqi_scope_enter(&call_scope, device, HQI_FIRST(__VA_ARGS__, 0));       \
        if (entered != HQ_OK)                                                                      \
            entered = hqi_scope_enter(&call_scope, device, HQI_FIRST(__VA_ARGS__, 0));             \
        if (entered == HQ_OK) {                                                                    \
            call_scope.table->entry(__VA_ARGS__);                                                  \
            hqi_scope_leave(&call_scope);                                                          \
        }                                                                                          \
    } while (0)

#define HQI_FIRST(first, ...) first
