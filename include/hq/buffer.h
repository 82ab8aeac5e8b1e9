/** @file
 * Memory, and the queue operations on it. */
#ifndef HQ_BUFFER_H
#define HQ_BUFFER_H

#include <hq/status.h>

#ifdef __cplusplus
extern "C" {
#endif

/** Flags of the calls that make a buffer. */
enum {
    HQ_BUFFER_DEVICE = 0, /**< The device's own memory. */
    HQ_BUFFER_HOST = 1, /**< Host memory. hq's own is aligned to 64 bytes, and pinned if of use. */
    /** With HQ_BUFFER_HOST: the user's memory is pinned, so its copies are asynchronous. Since 1.1.
     */
    HQ_BUFFER_PINNED = 2,
    /** Work that uses the buffer takes effect in the order of its calls, on any queues: a writer
     * waits for all earlier users, and a reader for the last writer. Work that reads inherits that
     * writer's failure; work that only writes inherits none. Since 1.1. */
    HQ_BUFFER_ORDERED = 4
};

/** How work uses a buffer: one of these, or both. Since 1.1. */
enum {
    HQ_READ = 1, /**< It depends on what the bytes were. */
    HQ_WRITE = 2 /**< It changes them. */
};

/** Allocates `size` uninitialised bytes; 0 is allowed. */
HQ_API hq_status hq_buffer_create(hq_device *device, size_t size, unsigned flags, hq_buffer **out);

/** Borrows a device pointer, a `cl_mem` or host memory, which must outlive the work that uses it.
 * hq never frees it, and without HQ_BUFFER_PINNED takes host memory to be pageable.
 * @return HQ_ERR_WRONG_DEVICE for a `cl_mem` of another context; HQ_ERR_INVALID for one too small.
 */
HQ_API hq_status hq_buffer_wrap(hq_device *device, void *native, size_t size, unsigned flags,
                                hq_buffer **out);

/** Like hq_buffer_wrap(), but calls `release(arg)` once no handle or work is left: once, under no
 * lock, and not if this call is refused. That happens in the last hq_buffer_release() or on a
 * thread that has served the last work. It may block, but must not wait for hq's work. Since 1.1.
 */
HQ_API hq_status hq_buffer_adopt(hq_device *device, void *native, size_t size, unsigned flags,
                                 void (*release)(void *arg), void *arg, hq_buffer **out);

/** Allocates a temporary from the cache of the queue's device, with the flags of
 * hq_buffer_create(). Never waits for work. The address is valid at once, but the memory belongs
 * only to work that the queue is given from now on, and to work that is ordered after that.
 *
 * The last release covers all that this queue has been given by then, and the queue may get the
 * block again at once. Work on other queues has to declare its use, or keep the buffer. Since 1.1.
 */
HQ_API hq_status hq_queue_alloc(hq_queue *queue, size_t size, unsigned flags, hq_buffer **out);

/** The bytes that hq has allocated for the device, pinned memory included: `in_use` for buffers
 * that are still held, and `cached` for released temporaries. Either may be NULL. Since 1.1. */
HQ_API hq_status hq_device_memory(hq_device *device, size_t *in_use, size_t *cached);

/** Gives the cache back, each block once its work has ended, and the idle staging of copies. Never
 * waits. hq gives the cache back by itself before an allocation fails, and at hq_shutdown().
 * Since 1.1. */
HQ_API hq_status hq_device_trim(hq_device *device);

/** Waits until the host may use an ordered buffer with that access, given the work so far.
 * @return With HQ_READ, the last writer's failure. HQ_ERR_TIMEOUT; HQ_ERR_DEADLOCK if a user lies
 * behind the calling task; HQ_ERR_STATE without HQ_BUFFER_ORDERED. Since 1.1. */
HQ_API hq_status hq_buffer_sync(hq_buffer *buffer, unsigned access, uint64_t timeout_ns);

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

/** Copies in queue order and keeps both buffers alive meanwhile. The two may be of any devices and
 * back ends, and need not be of the queue's. Between two devices the bytes go directly where the
 * vendor has peer access, and else in pieces through at most 6 MiB of pinned memory, which hq keeps
 * for that pair until hq_shutdown(). If the copy fails, any part of it may have been done.
 * @return HQ_ERR_INVALID if a range is out of bounds or the two overlap. */
HQ_API hq_status hq_queue_copy(hq_queue *queue, hq_buffer *dst, size_t dst_offset, hq_buffer *src,
                               size_t src_offset, size_t size);

/** Copies `rows` rows of `width` bytes, under the rules of hq_queue_copy(). Row `r` of each end
 * starts at its offset plus `r` times its pitch. The bytes between the rows are not used, so the
 * ends may be interleaved in one buffer, and the last row needs no padding. Since 1.1.
 * @return HQ_ERR_INVALID if a row is out of bounds, if the ends share a byte, or if there are
 * several rows and a pitch is less than the width. */
HQ_API hq_status hq_queue_copy_2d(hq_queue *queue, hq_buffer *dst, size_t dst_offset,
                                  size_t dst_pitch, hq_buffer *src, size_t src_offset,
                                  size_t src_pitch, size_t width, size_t rows);

/** Sets `size` bytes in queue order, under the rules of hq_queue_copy(). */
HQ_API hq_status hq_queue_fill(hq_queue *queue, hq_buffer *dst, size_t offset, uint8_t value,
                               size_t size);

/** Keeps `buffer` alive until the work given so far has ended, such as a kernel that uses it. */
HQ_API hq_status hq_queue_keep(hq_queue *queue, hq_buffer *buffer);

#ifdef __cplusplus
}
#endif

#endif
