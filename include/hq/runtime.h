/** @file
 * The library as a whole: version, shutdown and the hang report. */
#ifndef HQ_RUNTIME_H
#define HQ_RUNTIME_H

#include <hq/status.h>

#include <stdio.h>

#ifdef __cplusplus
extern "C" {
#endif

#define HQ_VERSION_MAJOR 1 /**< Changes only with the ABI. */
#define HQ_VERSION_MINOR 1 /**< Grows when calls are added. */
#define HQ_VERSION_PATCH 0 /**< Grows with fixes. */

/** The version of the library in use, as "MAJOR.MINOR.PATCH". */
HQ_API const char *hq_version(void);

/** How many tasks compute at once: `$HQ_THREADS`, or else the number of cores that tasks can use.
 * Since 1.1. */
HQ_API unsigned hq_worker_count(void);

/** Waits for all work and callbacks, writes the trace, joins hq's threads and frees its caches.
 * Optional, for leak checkers. Handles stay valid and hq can be used again. A device with no
 * queue, buffer or recording left gives up its native context.
 * @return HQ_OK even if some work failed; HQ_ERR_TIMEOUT; HQ_ERR_DEADLOCK from a task. */
HQ_API hq_status hq_shutdown(uint64_t timeout_ns);

/** Prints the busy queues, syncs and callbacks, grouped by what they finally wait for. Waits for no
 * work. Not for signal handlers.
 * @return HQ_ERR_STATE if `out` cannot be written. */
HQ_API hq_status hq_report(FILE *out);

#ifdef __cplusplus
}
#endif

#endif
