/* Memory, and the device work that it has to outlive. */
#pragma once

#include "base/extent.h"
#include "stream/mark.h"

#include <hq/buffer.h>

struct hq_buffer {
    hqi_refs refs;
    hq_device *device;
    hq_backend_memory memory; /* `host` means that the host can address it */
    size_t size;
    bool owned;

    /* Device work holds no reference. Instead the buffer remembers its latest mark on each stream,
     * and waits for those when it is released, so that nothing is watched before that. */
    hqi_lock lock;
    hqi_lease *leases; /* under lock; each owns its mark */
    hqi_waiter waiter;
    hqi_follow_up follow_up;
    hqi_job job;
};

/* What one piece of work does to a buffer. */
typedef struct hqi_use {
    hq_buffer *buffer;
    unsigned access;   /* HQ_READ and HQ_WRITE */
    hqi_extent extent; /* from the start of the buffer */
} hqi_use;

/* For an operation that will touch the buffer in its step. Gives what the step has to release
 * afterwards, which may be NULL. */
static inline hq_buffer *hqi_buffer_hold(hq_buffer *buffer) {
    return hq_buffer_retain(buffer);
}

/* Whether the stream's asynchronous copy can take this host memory without blocking. */
static inline bool hqi_buffer_is_pinned_for(const hq_buffer *buffer, const hqi_stream *stream) {
    return buffer->owned && hqi_stream_reaches(stream, buffer->device);
}

/* The memory stays until `mark` is complete. `end` says which of the mark's two leases to use. Call
 * with no lock held. */
void hqi_buffer_use(hq_buffer *buffer, hqi_mark *mark, size_t end);

static inline hq_backend_place hqi_buffer_place(const hq_buffer *buffer, size_t offset) {
    return (hq_backend_place){buffer->memory.native, offset, buffer->memory.host};
}
