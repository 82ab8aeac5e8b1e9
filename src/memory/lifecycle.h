/* A buffer's life: allocating or borrowing its memory, and its references. */
#pragma once

#include "memory/buffer.h"

/* The flags that hq_buffer_create takes along with `flags`. Its host memory is pinned anyway. */
static inline unsigned hqi_allocation_flags(unsigned flags) {
    return HQ_BUFFER_HOST | HQ_BUFFER_ORDERED | (flags & HQ_BUFFER_HOST ? HQ_BUFFER_PINNED : 0U);
}

hq_status hqi_allocation_check_size(size_t size);

/* Allocates `capacity` bytes if they can be had, or else `size`, which is no more. */
hq_status hqi_buffer_allocate(hq_device *device, size_t size, size_t capacity, unsigned flags,
                              hq_buffer **out);
