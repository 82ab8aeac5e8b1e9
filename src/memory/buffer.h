/* Memory, and what it remembers of the work that uses it.
 *
 * An operation holds a reference until its step is over. Device work goes on after that, so there
 * the buffer has a lease, and waits for it after its last release. Nothing is watched before that.
 *
 * A *temporary* comes from hq_queue_alloc. Its last release must reach the cache at once, so no
 * operation holds a reference to it, and it has leases on host work too.
 *
 * Lock order: a queue, the device's cache, then buffers by address. */
#pragma once

#include "base/extent.h"
#include "check/strand.h"
#include "memory/leases.h"
#include "stream/mark.h"

#include <hq/buffer.h>

/* The sets of leases that a buffer has. */
typedef enum hqi_role {
    HQI_KEEPERS, /* only need it alive */
    HQI_WRITER,  /* of an ordered buffer: the last one */
    HQI_READERS, /* of an ordered buffer: those since */
    HQI_ROLES
} hqi_role;

typedef enum hqi_temporary_state {
    HQI_TEMPORARY_IN_USE,
    HQI_TEMPORARY_CACHED,
    HQI_TEMPORARY_DISPOSED
} hqi_temporary_state;

struct hq_buffer {
    hqi_refs refs;
    hq_device *device;
    hq_backend_memory memory; /* `host` means that the host can address it */
    size_t size;
    bool ordered;
    bool pinned;
    bool wrapped;
    bool counted; /* as memory in use, which hq's own staging is not */

    /* What is to be freed: hq's allocation, in which `memory` lies, or the user's. */
    size_t capacity; /* 0 if hq has allocated nothing */
    void *allocation;
    void (*release)(void *arg);
    void *release_arg;

    hqi_lock lock;
    hqi_lease *leases[HQI_ROLES]; /* under lock */
    atomic_bool has_leases;       /* false spares a look under the lock */
    hqi_lease *spare;             /* under lock; made ahead, so that adding one cannot fail */
    hqi_shadow *shadow;           /* under the checker's lock */

    /* Of a temporary. `find_home_end` gives the owned point at which the work of a device queue
     * ends, and fails only if that queue can take no record now. */
    bool (*find_home_end)(hqi_timeline *home, hqi_point *end);
    hqi_timeline *home; /* the queue that it was allocated on; with a reference to its first span */
    hqi_temporary_state state; /* under the cache's lock, like the next three and `refs` */
    bool home_end_known;
    hqi_point home_end; /* owned; as of the last release */
    hqi_link link;

    /* For its disposal. */
    hqi_point awaited; /* owned */
    hqi_waiter waiter;
    hqi_follow_up follow_up;
    hqi_job job;
};

/* What one piece of work does to a buffer. */
typedef struct hqi_use {
    hq_buffer *buffer;
    unsigned access;   /* HQ_READ and HQ_WRITE; 0 only keeps it alive */
    hqi_extent extent; /* from the start of the buffer */
} hqi_use;

static inline bool hqi_buffer_is_temporary(const hq_buffer *buffer) {
    return buffer->find_home_end != NULL;
}

/* For an operation that will touch the buffer in its step. Gives what the step has to release
 * afterwards, which may be NULL. */
static inline hq_buffer *hqi_buffer_hold(hq_buffer *buffer) {
    return hqi_buffer_is_temporary(buffer) ? NULL : hq_buffer_retain(buffer);
}

/* Whether the stream's asynchronous copy can take this host memory without blocking. A CPU device
 * has no vendor, so the user's word that its memory is pinned goes for all. */
static inline bool hqi_buffer_is_pinned_for(const hq_buffer *buffer, const hqi_stream *stream) {
    return buffer->pinned && (buffer->device->is_cpu || hqi_stream_reaches(stream, buffer->device));
}

static inline hq_backend_place hqi_buffer_place(const hq_buffer *buffer, size_t offset) {
    return (hq_backend_place){buffer->memory.native, offset, buffer->memory.host};
}

/* A buffer with one reference and no memory yet. `flags` are hq_buffer_wrap's. */
hq_status hqi_buffer_start(hq_device *device, size_t size, unsigned flags, hq_buffer **out);

/* Frees that, and all but its memory. */
void hqi_buffer_destroy(hq_buffer *buffer);

static inline bool hqi_access_is_known(unsigned access) {
    return access != 0 && !(access & ~(unsigned)(HQ_READ | HQ_WRITE));
}

hq_status hqi_access_check(const char *what, unsigned access);

/* Tells a strand of an array of hqi_use. */
hqi_declared hqi_use_declared(const void *uses, size_t index);
