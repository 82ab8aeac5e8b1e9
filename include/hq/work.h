/** @file
 * Work that has a name, owns its arguments and declares its buffers. Since 1.1. */
#ifndef HQ_WORK_H
#define HQ_WORK_H

#include <hq/buffer.h>
#include <hq/queue.h>

#ifdef __cplusplus
extern "C" {
#endif

/** What work does to a buffer of any device. A use keeps the buffer alive until the work has ended,
 * orders the work if the buffer has HQ_BUFFER_ORDERED, and lets `HQ_CHECK` find a missing wait. */
typedef struct hq_use {
    hq_buffer *buffer; /**< Several uses may name the same one. */
    unsigned access;   /**< HQ_READ, HQ_WRITE or both. */
    size_t offset;     /**< The first byte. */
    size_t size;       /**< How many bytes; 0 means all from `offset` on. */
} hq_use;

/** A task, a launch or a parallel loop. Only `size` and one of the three functions are required. */
typedef struct hq_work {
    size_t size;         /**< `sizeof(hq_work)`, which versions it. */
    hq_task_fn task;     /**< As for hq_queue_submit(). */
    hq_launch_fn launch; /**< As for hq_queue_launch(). */
    hq_range_fn range;   /**< As for hq_queue_parallel(). */
    size_t count;        /**< For `range`. */
    size_t grain;        /**< For `range`. */
    void *arg;           /**< Passed to the function and to `cleanup`. */
    size_t arg_size;     /**< Non-zero: hq copies `*arg` and passes the copy. Up to 4096. */
    /** Runs exactly once: after the function has returned, even while a launch's kernels go on;
     * when the work is skipped; or with `arg` itself, inside a call that is refused. */
    void (*cleanup)(void *arg);
    const char *name;   /**< For errors, traces and reports. Copied, up to 255 bytes. */
    const hq_use *uses; /**< Copied. */
    size_t use_count;   /**< Up to 1024. */
} hq_work;

/** Gives the work to the queue. On a device queue its uses cost one native record in all.
 * @return As hq_queue_submit() does. HQ_ERR_INVALID for an unknown size or access, a use that is
 * out of bounds, or other than one function; HQ_ERR_LIMIT for too many uses or bytes of arguments;
 * HQ_ERR_DEADLOCK if the call has to stay, and an ordered buffer makes it wait for its own thread.
 */
HQ_API hq_status hq_queue_enqueue(hq_queue *queue, const hq_work *work);

#ifdef __cplusplus
}
#endif

#endif
