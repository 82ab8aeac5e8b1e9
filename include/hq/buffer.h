/** @file
 * Memory, and the queue operations on it. */
#ifndef HQ_BUFFER_H
#define HQ_BUFFER_H

#include <hq/status.h>

#ifdef __cplusplus
extern "C" {
#endif

/** Flags of hq_buffer_create() and hq_buffer_wrap(). */
enum {
    HQ_BUFFER_DEVICE = 0, /**< The device's own memory. */
    HQ_BUFFER_HOST = 1    /**< Host memory, pinned where the device can use that. */
};

/** How work uses a buffer: one of these, or both. Since 1.1. */
enum {
    HQ_READ = 1, /**< It depends on what the bytes were. */
    HQ_WRITE = 2 /**< It changes them. */
};

/** Allocates `size` uninitialised bytes; 0 is allowed. */
HQ_API hq_status hq_buffer_create(hq_device *device, size_t size, unsigned flags, hq_buffer **out);

/** Borrows a device pointer, a `cl_mem` or host memory, which must outlive the work that uses it.
 * hq never frees it, and takes wrapped host memory to be pageable. */
HQ_API hq_status hq_buffer_wrap(hq_device *device, void *native, size_t size, unsigned flags,
                                hq_buffer **out);

/** Adds a reference and returns `buffer`. */
HQ_API hq_buffer *hq_buffer_retain(hq_buffer *buffer);

/** Drops a reference; NULL does nothing. Never waits: device memory is freed on an hq thread. */
HQ_API void hq_buffer_release(hq_buffer *buffer);

/** The size in bytes; 0 for NULL. */
HQ_API size_t hq_buffer_size(const hq_buffer *buffer);

/** The memory's address, or NULL if the host cannot address it. */
HQ_API void *hq_buffer_data(const hq_buffer *buffer);

/** The device pointer or `cl_mem`; for host memory, its address. */
HQ_API void *hq_buffer_native(const hq_buffer *buffer);

/** Copies in queue order and keeps both buffers alive meanwhile.
 * @return HQ_ERR_INVALID if a range is out of bounds or the two overlap; HQ_ERR_WRONG_DEVICE unless
 * each end is host-addressable or memory of the queue's device. */
HQ_API hq_status hq_queue_copy(hq_queue *queue, hq_buffer *dst, size_t dst_offset, hq_buffer *src,
                               size_t src_offset, size_t size);

/** Sets `size` bytes in queue order, under the rules of hq_queue_copy(). */
HQ_API hq_status hq_queue_fill(hq_queue *queue, hq_buffer *dst, size_t offset, uint8_t value,
                               size_t size);

/** Keeps `buffer` alive until the work given so far has ended, such as a kernel that uses it. */
HQ_API hq_status hq_queue_keep(hq_queue *queue, hq_buffer *buffer);

#ifdef __cplusplus
}
#endif

#endif
