/** @file
 * Results, and the message behind each error. */
#ifndef HQ_STATUS_H
#define HQ_STATUS_H

#include <hq/types.h>

#ifdef __cplusplus
extern "C" {
#endif

/** What a call, or the work behind it, came to. Errors are negative. */
typedef enum hq_status {
    HQ_OK = 0,                /**< Success. */
    HQ_NOT_READY = 1,         /**< From a query; not an error. */
    HQ_ERR_INVALID = -1,      /**< NULL, unknown flag, range out of bounds, malformed name. */
    HQ_ERR_NO_MEMORY = -2,    /**< Host memory, device memory or threads ran out. */
    HQ_ERR_NO_DEVICE = -3,    /**< Back end not built, driver missing, no such index. */
    HQ_ERR_WRONG_DEVICE = -4, /**< The handles belong to different devices. */
    HQ_ERR_STATE = -5,        /**< Not recorded, no timing flag, use after fork. */
    HQ_ERR_UNSUPPORTED = -6,  /**< The back end has no such thing. */
    HQ_ERR_BACKEND = -7,      /**< The vendor runtime failed. */
    HQ_ERR_TASK = -8,         /**< A task, launch or promise gave a non-zero code. */
    HQ_ERR_TIMEOUT = -9,      /**< The wait gave up; the work goes on. */
    HQ_ERR_DEADLOCK = -10,    /**< The calling thread would wait for itself. */
    HQ_ERR_LIMIT = -11,       /**< Too many pending operations, or too many bytes of arguments. */
    HQ_ERR_CANCELLED = -12,   /**< By hq_queue_cancel(), a loop's detach, or a process's exit. */
    HQ_ERR_WOULD_BLOCK = -13  /**< A queue with HQ_QUEUE_NEVER_BLOCK refused to stay. Since 1.1. */
} hq_status;

/** The enumerator's name, such as "HQ_ERR_TASK". Never NULL. */
HQ_API const char *hq_status_name(hq_status status);

/** The message of this thread's latest error. Never NULL. Read it before the next hq call.
 * A failure of queued work names the queue and the task where it began, also inside a callback
 * that is given it. */
HQ_API const char *hq_last_error(void);

/** The task's, promise's or vendor's own code behind hq_last_error(), else 0. */
HQ_API int hq_last_error_code(void);

/** The object that the failure behind hq_last_error() owns, if hq_task_attach() gave it one of that
 * kind; else NULL. This thread keeps the failure alive until it gets another such one, ends, or
 * calls hq_last_error_drop_object(). Since 1.1. */
HQ_API void *hq_last_error_object(const char *kind);

/** Lets go of that failure. Since 1.1. */
HQ_API void hq_last_error_drop_object(void);

#ifdef __cplusplus
}
#endif

#endif
