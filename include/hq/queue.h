/** @file
 * In-order queues, host tasks, parallel loops and kernel launches. */
#ifndef HQ_QUEUE_H
#define HQ_QUEUE_H

#include <hq/status.h>

#ifdef __cplusplus
extern "C" {
#endif

/** Flags of hq_queue_create(). */
enum {
    HQ_QUEUE_NON_BLOCKING = 0, /**< Calls return once the work is accepted. */
    /** Submit, copy, fill and launch return when that operation has ended, with its status, and
     * run on the calling thread. */
    HQ_QUEUE_BLOCKING = 1,
    HQ_QUEUE_HIGH_PRIORITY = 2, /**< Goes first when workers, or the device, are contended. */
    /** Its tasks run on a worker that is never replaced, so at most hq_worker_count() of them run
     * at once. They may wait for other hq work only through hq's syncs. Since 1.1. */
    HQ_QUEUE_COMPUTE = 4,
    /** Its tasks run at once on a thread that is not a worker, and may sleep or poll. They have the
     * signal mask of the thread that created the queue. Not with HQ_QUEUE_COMPUTE. Since 1.1. */
    HQ_QUEUE_IO = 8,
    /** For a shared queue (see native.h): a call that would have to stay gives HQ_ERR_WOULD_BLOCK,
     * and queues nothing. Not with HQ_QUEUE_BLOCKING. Since 1.1. */
    HQ_QUEUE_NEVER_BLOCK = 16
};

/** A host task. It may block and may call hq. A non-zero result fails the queue. It must return: an
 * exception that leaves it ends the process, and `longjmp` out of it is forbidden. */
typedef int (*hq_task_fn)(void *arg);

/** A task with everything that can be said about it. Only `run` is required. */
typedef struct hq_task {
    hq_task_fn run;             /**< The work. */
    void *arg;                  /**< Passed to `run` and `cleanup`. */
    size_t arg_size;            /**< Non-zero: hq copies `*arg` and passes the copy. Up to 4096. */
    void (*cleanup)(void *arg); /**< Once, run or skipped, before the task counts as done. */
    const char *name;           /**< For errors and traces; must outlive the task. */
} hq_task;

/** Puts kernels or library calls on the native `stream` and returns, with the device current. On
 * a CPU device `stream` is NULL and it does the work itself. A non-zero result fails the queue. */
typedef int (*hq_launch_fn)(void *stream, void *args);

/** In a task, launch function or piece of a loop, `return hq_task_fail(code, ...)` fails the queue
 * with that code, and puts the text, up to 255 bytes, into the failure's message. Since 1.1.
 * @return `code`. Anywhere else, and with a code of 0, that is all it does. */
HQ_API int hq_task_fail(int code, const char *format, ...) __attribute__((format(printf, 2, 3)));

/** After hq_task_fail(): makes that failure own `object`, for hq_last_error_object(). `kind` says
 * what it is, and has to live as long. `destroy` runs once, on any thread, when the failure is gone
 * or if it does not come about. That may be inside any call of hq's, so it must not block.
 * Since 1.1. */
HQ_API void hq_task_attach(const char *kind, void *object, void (*destroy)(void *object));

/** Creates a queue. It has no thread of its own. */
HQ_API hq_status hq_queue_create(hq_device *device, unsigned flags, hq_queue **out);

/** Adds a reference and returns `queue`. */
HQ_API hq_queue *hq_queue_retain(hq_queue *queue);

/** Drops a reference; NULL does nothing. Never waits: a released queue finishes its work. */
HQ_API void hq_queue_release(hq_queue *queue);

/** The queue's device; NULL for NULL. */
HQ_API hq_device *hq_queue_device(const hq_queue *queue);

/** Copies `name` for errors, reports and traces. The default is like "cpu:0/q3". */
HQ_API hq_status hq_queue_set_name(hq_queue *queue, const char *name);

/** Runs `fn(arg)` on the host after the queue's earlier work and before its later work, on a queue
 * of any device. A non-blocking queue accepts the task even if a failure means it will be skipped.
 * @return HQ_ERR_LIMIT at 2^24 pending operations; HQ_ERR_DEADLOCK if a task submits to its own
 * blocking queue. */
HQ_API hq_status hq_queue_submit(hq_queue *queue, hq_task_fn fn, void *arg);

/** Like hq_queue_submit(). If the call is refused, `cleanup` is not called. */
HQ_API hq_status hq_queue_submit_task(hq_queue *queue, const hq_task *task);

/** Calls `fn` in queue order with a copy of `args` (up to 4096 bytes; with a size of 0, `args`
 * itself). On a device queue with nothing held back, that happens inside this call. */
HQ_API hq_status hq_queue_launch(hq_queue *queue, hq_launch_fn fn, const void *args,
                                 size_t args_size);

/** One piece of a parallel loop: the items from `begin` to just before `end`. It is compute work,
 * as on an HQ_QUEUE_COMPUTE queue, and may call hq. A non-zero result fails the queue. Since 1.1.
 */
typedef int (*hq_range_fn)(void *args, size_t begin, size_t end);

/** One host operation, on a queue of any device, that calls `fn` on disjoint pieces which cover
 * `[0, count)`, on all workers. `args` is as for hq_queue_launch(), and all pieces get the same
 * copy. Each piece but the last has at least `grain` items; 0 lets hq choose. After a failure,
 * pieces that have not started are skipped. The operation ends when all started pieces have.
 *
 * The caller of a blocking queue runs pieces too, and so may a thread that calls hq_queue_sync() on
 * the queue with HQ_FOREVER. Since 1.1. */
HQ_API hq_status hq_queue_parallel(hq_queue *queue, hq_range_fn fn, const void *args,
                                   size_t args_size, size_t count, size_t grain);

/** Holds back later work until the event's current recording, of any device, is complete. If that
 * recording fails, so does this queue. A queue that has already failed still waits. */
HQ_API hq_status hq_queue_wait_event(hq_queue *queue, hq_event *event);

/** HQ_NOT_READY until all work given so far has ended; then HQ_OK or the queue's failure. */
HQ_API hq_status hq_queue_query(hq_queue *queue);

/** Waits for all work given so far; spins briefly, then sleeps.
 * @return HQ_OK, the queue's failure, HQ_ERR_TIMEOUT, or HQ_ERR_DEADLOCK from its own task. */
HQ_API hq_status hq_queue_sync(hq_queue *queue, uint64_t timeout_ns);

/** Work given after this call runs again, once the earlier work has ended or been skipped. Earlier
 * recordings keep their error. Harmless on a queue that has not failed.
 * @return The fault of a ruined device, with nothing queued; see hq_device_status(). */
HQ_API hq_status hq_queue_recover(hq_queue *queue);

/** Skips all work given so far that has not started, or is not yet with the driver, and runs its
 * cleanups. Running work ends first; a parallel loop starts no more pieces. Recordings behind
 * skipped work fail with HQ_ERR_CANCELLED. Work given after this call runs, as after
 * hq_queue_recover(), so only an earlier recording shows how the earlier work has ended.
 *
 * Gives up pending waits for events, but no barrier, and no wait that protects a buffer. Never
 * blocks, and runs no task or cleanup. Does nothing to a queue with nothing left to start or end on
 * the host, which stays failed if it was. Since 1.1. */
HQ_API hq_status hq_queue_cancel(hq_queue *queue);

/** In a task, launch function or piece: whether its queue has been cancelled since it was given.
 * Then it may return early. False anywhere else. Since 1.1. */
HQ_API bool hq_task_cancelled(void);

/** How many operations are not known to have ended; 0 for NULL. Waits count, and so may a record
 * that hq makes for itself. Never blocks. Since 1.1. */
HQ_API uint64_t hq_queue_pending(hq_queue *queue);

/** This thread's current queue, borrowed, or NULL. In a task, the task's queue. */
HQ_API hq_queue *hq_queue_current(void);

/** Retains `queue` as this thread's current queue; NULL clears. Set inside a task or a completion
 * callback, it lasts until that returns. */
HQ_API void hq_queue_set_current(hq_queue *queue);

#ifdef __cplusplus
}
#endif

#endif
