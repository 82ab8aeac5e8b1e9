/** @file
 * Events, joins, promises and completion callbacks.
 *
 * Every wait, join and callback binds to the recording that is current when it is called.
 * Recording again, resetting or releasing the event does not affect it. An event with no
 * recording counts as complete. */
#ifndef HQ_EVENT_H
#define HQ_EVENT_H

#include <hq/status.h>

#ifdef __cplusplus
extern "C" {
#endif

/** Flags of hq_event_create(). */
enum {
    HQ_EVENT_BUSY_WAIT = 0,     /**< Whatever waits for it polls, and yields to runnable work. */
    HQ_EVENT_BLOCKING_SYNC = 1, /**< A sync spins for 50 microseconds at most, then sleeps. */
    HQ_EVENT_TIMING = 2         /**< Recordings carry a time, for hq_event_elapsed(). */
};

/** Receives a recording's status. On failure hq_last_error() has the message. */
typedef void (*hq_callback)(void *arg, hq_status status);

/** Creates an event bound to `device`, or with NULL to the device of its first record. */
HQ_API hq_status hq_event_create(hq_device *device, unsigned flags, hq_event **out);

/** Adds a reference and returns `event`. */
HQ_API hq_event *hq_event_retain(hq_event *event);

/** Drops a reference; NULL does nothing. */
HQ_API void hq_event_release(hq_event *event);

/** The device that the event is bound to, or NULL. */
HQ_API hq_device *hq_event_device(const hq_event *event);

/** Makes the event stand for all that `queue` has been given so far. On an idle blocking queue
 * the recording is complete on return, unless the device keeps it for a second.
 * @return HQ_ERR_WRONG_DEVICE if the event is bound to another device. */
HQ_API hq_status hq_event_record(hq_event *event, hq_queue *queue);

/** Like hq_event_record(), but does nothing if the event has a recording. */
HQ_API hq_status hq_event_record_once(hq_event *event, hq_queue *queue);

/** Makes the event stand for all that any queue of `device` has been given so far. */
HQ_API hq_status hq_event_record_device(hq_event *event, hq_device *device);

/** Makes the event complete when the current recordings of all `events` have, with a failure if
 * any had one. `event` may be among them. Does not bind the event. */
HQ_API hq_status hq_event_join(hq_event *event, hq_event *const *events, size_t count);

/** Gives the event a recording that completes at hq_promise_complete(). Does not bind it. */
HQ_API hq_status hq_event_promise(hq_event *event, hq_promise **out);

/** Completes and consumes the promise; a non-zero `code` fails it with HQ_ERR_TASK. Runs no user
 * code. NULL does nothing. */
HQ_API void hq_promise_complete(hq_promise *promise, int code);

/** Gives a close-on-exec descriptor for the current recording, of any back end, which becomes
 * readable once that is complete or this process has died. The caller owns it, and may poll it,
 * close it or pass it to other processes, but must not read from it. A failure counts as returned.
 * Since 1.1.
 * @return HQ_ERR_NO_MEMORY also if descriptors have run out. After any error `*fd` is -1. */
HQ_API hq_status hq_event_export(hq_event *event, int *fd);

/** Gives the event a recording that completes with the status, code and message of the one that
 * `fd` was exported for, or with HQ_ERR_CANCELLED if the exporter dies first. Does not bind the
 * event or take `fd` over; any number of processes may import it, at any time. hq_shutdown() waits
 * for a pending import while an event or a wait still refers to it. Since 1.1.
 * @return HQ_ERR_INVALID if `fd` is not an export; HQ_ERR_NO_MEMORY also if descriptors have run
 * out. After any error the event is as it was. */
HQ_API hq_status hq_event_import(hq_event *event, int fd);

/** Drops the recording. The event stays bound. */
HQ_API hq_status hq_event_reset(hq_event *event);

/** Whether the event has a recording, complete or not. */
HQ_API bool hq_event_is_recorded(const hq_event *event);

/** HQ_NOT_READY, or the status with which the recording completed. */
HQ_API hq_status hq_event_query(hq_event *event);

/** Waits for the recording.
 * @return Its status, HQ_ERR_TIMEOUT, or HQ_ERR_DEADLOCK if it lies behind the calling task. */
HQ_API hq_status hq_event_sync(hq_event *event, uint64_t timeout_ns);

/** Waits until one of `count` (at least 1) events is complete and returns its status. Sleeps if any
 * of them asks for that. `index`, unless NULL, receives its position, or `count` if there is none.
 */
HQ_API hq_status hq_event_sync_any(hq_event *const *events, size_t count, uint64_t timeout_ns,
                                   size_t *index);

/** Calls `callback` exactly once on an hq thread, never inside this call, and holds no queue back.
 * Callbacks go ahead of queued tasks, may block, and may run at the same time as each other. */
HQ_API hq_status hq_event_on_complete(hq_event *event, hq_callback callback, void *arg);

/** The time from one recording to another.
 * @return HQ_ERR_STATE unless both are recorded timing events; HQ_ERR_WRONG_DEVICE unless they are
 * of one device; HQ_NOT_READY until both are complete; the failure of either; HQ_ERR_UNSUPPORTED if
 * only one has the device's time, as a record on its queue does and a device-wide one does not. */
HQ_API hq_status hq_event_elapsed(hq_event *start, hq_event *stop, double *milliseconds);

#ifdef __cplusplus
}
#endif

#endif
