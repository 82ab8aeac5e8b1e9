#include "memory/buffer.h"

#include "dev/opening.h"

#include <stdlib.h>

hq_status hqi_buffer_start(hq_device *device, size_t size, unsigned flags, hq_buffer **out) {
    HQI_TRY(hqi_check_process());
    HQI_TRY(hqi_device_use(device));
    *out = malloc(sizeof **out);
    if (!*out) {
        hqi_device_unuse(device);
        return HQI_OUT_OF_MEMORY("a buffer");
    }
    HQI_UNSEEN(**out = (hq_buffer){.refs = 1,
                                   .device = device,
                                   .memory.host = device->is_cpu || (flags & HQ_BUFFER_HOST),
                                   .size = size,
                                   .ordered = flags & HQ_BUFFER_ORDERED,
                                   .pinned = flags & HQ_BUFFER_PINNED});
    return HQ_OK;
}

void hqi_buffer_destroy(hq_buffer *buffer) {
    if (hqi_checking())
        hqi_shadow_forget(&buffer->shadow);
    if (buffer->home)
        hqi_source_release(&buffer->home->first_span);
    free(buffer->spare);
    hqi_device_unuse(buffer->device);
    free(buffer);
}

hq_status hqi_access_check(const char *what, unsigned access) {
    if (!hqi_access_is_known(access))
        return HQI_ERROR(HQ_ERR_INVALID,
                         "%s has the unknown access 0x%x: give HQ_READ, HQ_WRITE or both", what,
                         access);
    return HQ_OK;
}

hqi_declared hqi_use_declared(const void *uses, size_t index) {
    const hqi_use *use = (const hqi_use *)uses + index;
    hq_buffer *buffer = use->buffer;
    return (hqi_declared){&buffer->shadow,
                          {buffer->device->name, buffer->memory.native, buffer->size,
                           buffer->memory.host, buffer->wrapped, buffer->ordered},
                          use->extent,
                          use->access & HQ_WRITE};
}

size_t hq_buffer_size(const hq_buffer *buffer) {
    return buffer ? buffer->size : 0;
}

void *hq_buffer_data(const hq_buffer *buffer) {
    return buffer && buffer->memory.host ? buffer->memory.native : NULL;
}

void *hq_buffer_native(const hq_buffer *buffer) {
    return buffer ? buffer->memory.native : NULL;
}
