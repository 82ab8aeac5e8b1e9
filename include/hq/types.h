/** @file
 * Handles, and the conventions that every call follows.
 *
 * - Every call is thread safe unless it says otherwise.
 * - A create call gives one reference. Any handle may be released at any time, from any thread;
 *   pending work keeps alive what it needs.
 * - A refused call has queued nothing, calls no callback but an hq_work's cleanup, and sets its
 *   `out` handle to NULL.
 * - Timeouts are relative nanoseconds; 0 polls. */
#ifndef HQ_TYPES_H
#define HQ_TYPES_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/** Marks a function that the shared library exports. */
#define HQ_API __attribute__((visibility("default")))

/** The timeout that never expires. */
#define HQ_FOREVER UINT64_MAX

typedef struct hq_device hq_device;   /**< Owns queues and memory. Never released. */
typedef struct hq_queue hq_queue;     /**< Runs its operations one at a time, in order. */
typedef struct hq_event hq_event;     /**< A shared handle to a recording. */
typedef struct hq_promise hq_promise; /**< The right to complete one recording by hand. */
typedef struct hq_buffer hq_buffer;   /**< Host or device memory that queues keep alive. */
typedef struct hq_timer hq_timer;     /**< Measures a stretch of one queue's work. */

#endif
