/* What all of the checker shares: its switch, its one lock and its output.
 *
 * HQ_CHECK finds work that nothing orders. Its clocks move as the queues' steps are taken, since
 * only then is it known what a promise or a task's sync has followed. But they move only along the
 * order that the program has stated, so how the run happens to be timed makes no difference.
 *
 * The lock is taken last, under any other. Without memory the checker says so and reports no more,
 * so its functions never fail, and all accept NULL for what it could not make. */
#pragma once

#include "base/lock.h"

extern atomic_bool hqi_check_enabled;
extern hqi_lock hqi_check_lock;

static inline bool hqi_checking(void) {
    /* Relaxed: set before any device is handed out. */
    return HQI_UNLIKELY(atomic_load_explicit(&hqi_check_enabled, memory_order_relaxed));
}

/* Reads HQ_CHECK. Called once, before any queue exists. */
void hqi_check_start(void);

/* Like realloc. If that fails, the checker stops. */
void *hqi_check_realloc(void *old, size_t size);

static inline void *hqi_check_malloc(size_t size) {
    return hqi_check_realloc(NULL, size);
}

/* Under the lock. Keeps a report for hqi_check_print. */
void hqi_check_report(const char *text);

/* With no lock held. Prints the reports that have been kept, and aborts if HQ_CHECK says so. */
void hqi_check_print(void);

/* Likewise for the failures that no call has returned. */
void hqi_check_print_failures(void);
