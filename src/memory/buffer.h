/* Memory, and the device work that it has to outlive. */
#pragma once

#include "stream/mark.h"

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

/* The memory stays until `mark` is complete. `end` says which of the mark's two leases to use. Call
 * with no lock held. */
void hqi_buffer_use(hq_buffer *buffer, hqi_mark *mark, size_t end);

static inline hq_backend_place hqi_buffer_place(const hq_buffer *buffer, size_t offset) {
    return (hq_backend_place){buffer->memory.native, offset, buffer->memory.host};
}
