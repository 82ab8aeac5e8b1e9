/* Devices and their back ends. Both live in static storage and are never freed. */
#pragma once

#include "base/error.h"
#include "base/list.h"
#include "base/lock.h"
#include "base/process.h"
#include "check/clock.h"
#include "thread/job.h"

#include <hq/backend.h>

#include <uv.h>

enum { HQI_BACKEND_NAME_SIZE = 16 };

typedef struct hqi_backend {
    hq_backend table; /* with no `load` for the CPU, and for a back end that was not built */
    char name[HQI_BACKEND_NAME_SIZE];
    atomic_uint loaded_at; /* 1 + the fork depth at which it was first loaded; else 0 */
    uv_mutex_t mutex;      /* guards the rest, and opening and closing its devices */
    bool tried;
    bool loaded;
    unsigned short wrapped_count;
    unsigned device_count; /* of the listed ones */
    hq_device *devices;
} hqi_backend;

/* What a native event can do: any of these bits. */
typedef enum hqi_native_kind {
    HQI_NATIVE_PLAIN = 0,
    HQI_NATIVE_TIMING = 1,
    HQI_NATIVE_SLEEPING = 2, /* from `event_create_sleeping`, where the back end has that */
    HQI_NATIVE_KINDS = 4
} hqi_native_kind;

/* A job of a device's own, which runs only while it has been given something to do. */
typedef struct hqi_device_job {
    hqi_job job;
    hqi_lock lock;
    bool running;   /* under lock */
    hqi_list inbox; /* under lock */
} hqi_device_job;

/* Native events of one kind that are ready to be recorded again. */
typedef struct hqi_spare_events {
    void **items;
    size_t count;
    size_t capacity;
    size_t created; /* spare or in use */
} hqi_spare_events;

/* See memory/cache.h. */
typedef struct hqi_device_cache {
    hqi_lock lock; /* guards the rest */
    size_t in_use; /* bytes, like the next */
    size_t cached;
    hq_buffer *latest;    /* the block released last, which is on no shelf yet; may be NULL */
    hqi_list shelves[64]; /* by the power of two of a block's size; oldest first */
    size_t saved_looks;   /* at busy blocks; earlier searches did not need them */
} hqi_device_cache;

struct hq_device {
    hqi_backend *backend;
    bool is_cpu;
    char name[32];
    char model[128];

    /* What hq_device_wrap was given; NULL in a listed device. */
    void *wrapped_context;
    void *wrapped_device;

    /* See health.h. */
    atomic_bool ruined;
    hqi_lock ruin_lock;
    hqi_saved_error ruin; /* under ruin_lock */

    bool open;            /* under the back end's mutex */
    atomic_size_t users;  /* streams and buffers; rises only under that mutex */
    hq_backend_site site; /* fixed while it has users */
    atomic_uint frees_under_way;
    atomic_bool misaligns; /* its back end has given host memory that was not aligned */

    /* See peers.h. A bit for each of the back end's first devices. */
    _Atomic(uint64_t) peers_enabled;
    _Atomic(uint64_t) peers_refused;

    hqi_lock events_lock;
    hqi_spare_events events[HQI_NATIVE_KINDS]; /* under events_lock */

    hqi_device_job janitor;   /* see janitor.h */
    hqi_device_job poller;    /* see stream/poller.h */
    atomic_uint poller_calls; /* futex; changes when the poller has news */
    atomic_uint watched_streams;
    atomic_uint sleeping_watchers; /* of those, the ones with a thread of their own */

    atomic_size_t shared_queues; /* that have not been released */
    uv_mutex_t vetting;          /* keeps their streams alive while they are asked about */

    hqi_lock queues_lock; /* guards the rest */
    hqi_list queues;      /* until they are released and their work has ended */
    size_t queue_count;
    hqi_list orphans; /* queues beyond that, with a failure that nobody has been given */
    size_t orphan_count;
    uint64_t queues_created;
    uint32_t trace_id;

    hqi_moment *departed; /* under the checker's lock: the work of queues that have left */
    hqi_device_cache cache;
};

/* Whether this process is a child that was forked after the runtime was loaded. The runtime's
 * threads are then gone, and its locks may be stuck. */
static inline bool hqi_backend_is_inherited(const hqi_backend *backend) {
    const unsigned loaded_at = atomic_load(&backend->loaded_at);
    return loaded_at != 0 && loaded_at != atomic_load(&hqi_fork_depth) + 1;
}

/* HQ_ERR_STATE if it is. */
hq_status hqi_backend_check_fork(const hqi_backend *backend);

/* HQ_ERR_STATE if a fork has made hq, or this device, unusable. */
static inline hq_status hqi_device_check_process(const hq_device *device) {
    HQI_TRY(hqi_check_process());
    return device->is_cpu ? HQ_OK : hqi_backend_check_fork(device->backend);
}

/* HQ_ERR_UNSUPPORTED on a CPU device, which has no native `thing`. */
hq_status hqi_device_require_native(const hq_device *device, const char *thing);

/* Puts `link` in the job's inbox, and starts the job with `run` unless it is running. False if it
 * was. Call with no lock held. */
bool hqi_device_job_give(hqi_device_job *self, hqi_job_fn run, hqi_link *link);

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
            (status) = HQI_UNSEEN(call_scope.table->entry(__VA_ARGS__));                           \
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
            HQI_UNSEEN(call_scope.table->entry(__VA_ARGS__));                                      \
            hqi_scope_leave(&call_scope);                                                          \
        }                                                                                          \
    } while (0)

#define HQI_FIRST(first, ...) first
