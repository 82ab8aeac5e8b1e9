/** @file
 * Completions and in-order tasks on any event loop that the user owns and runs. Needs no libuv
 * header; <hq/uv.h> adds the attachment to a libuv loop.
 *
 * Callbacks and loop tasks run on the loop's thread, exactly once, never inside the registering
 * call. Any thread may register them. */
#ifndef HQ_LOOP_H
#define HQ_LOOP_H

#include <hq/hq.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct hq_loop hq_loop; /**< hq's mailbox on one event loop. */

/** Creates a loop that the calling thread serves, by watching hq_loop_fd() and calling
 * hq_loop_dispatch(). hq_loop_detach() frees it. Since 1.1.
 * @return HQ_ERR_NO_MEMORY also if descriptors have run out. */
HQ_API hq_status hq_loop_create(hq_loop **out);

/** The loop's descriptor, which is readable while callbacks or loop tasks are due. It is
 * close-on-exec and the loop's own: only watch it, by level or by edge, and stop before the detach.
 * Since 1.1.
 * @return -1, with a message in hq_last_error(), for NULL or an attachment to libuv. */
HQ_API int hq_loop_fd(const hq_loop *loop);

/** Runs what is due, starts nothing more after a few milliseconds, and never waits. If work is
 * left, the descriptor becomes readable anew. With nothing due it does nothing. Since 1.1.
 * @return HQ_OK whatever the callbacks were given; HQ_ERR_STATE on another thread than the creating
 * one, inside a dispatch of the same loop, or for an attachment to libuv. */
HQ_API hq_status hq_loop_dispatch(hq_loop *loop);

/** Gives each pending callback HQ_ERR_CANCELLED, and fails the queue of each pending loop task
 * with it, after that task's cleanup. Only on the loop's thread, also inside a callback. Until the
 * loop is freed, registrations are refused with HQ_ERR_CANCELLED; other threads must have stopped
 * using it by then. NULL does nothing.
 *
 * A loop from hq_loop_create() closes its descriptor, and is freed when this call or the dispatch
 * around it returns. An attachment to libuv frees itself in the next `uv_run`, after which
 * `uv_loop_close` succeeds. */
HQ_API void hq_loop_detach(hq_loop *loop);

/** Calls `callback` on the loop once the event's current recording is complete. Callbacks
 * registered in the order of one queue's recordings arrive in that order. */
HQ_API hq_status hq_loop_on_complete(hq_loop *loop, hq_event *event, hq_callback callback,
                                     void *arg);

/** Runs `task` on the loop, in queue order, holding back the queue's later work. Does not wait
 * for it, even on a blocking queue. Until it has run, a sync of that work from the loop's thread
 * gives HQ_ERR_DEADLOCK. */
HQ_API hq_status hq_loop_submit(hq_loop *loop, hq_queue *queue, const hq_task *task);

#ifdef __cplusplus
}
#endif

#endif
