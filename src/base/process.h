/* Fork and exit. */
#pragma once

#include "base/error.h"

typedef enum hqi_process_state {
    HQI_NO_THREADS,
    HQI_THREADS_KEPT,     /* the needed ones sleep for as long as there is no work */
    HQI_THREADS_UNKEPT,   /* no user's thread is known to live, so all end after a while idle */
    HQI_THREADS_STOPPING, /* all end as soon as they are idle */
    HQI_FORKED /* a child without hq's threads, where any lock may be stuck: touch nothing */
} hqi_process_state;

extern _Atomic(hqi_process_state) hqi_process;
extern atomic_bool hqi_process_exiting;

/* How many forks lie between the first process and this one. */
extern atomic_uint hqi_fork_depth;

/* Starts watching for fork and exit. */
void hqi_process_watch(void);

/* Sees to it that hq notices an exit before the handlers registered so far run. */
void hqi_process_watch_exit(void);

static inline bool hqi_forked(void) {
    /* Relaxed: set in the child while it has a single thread. */
    return HQI_UNLIKELY(atomic_load_explicit(&hqi_process, memory_order_relaxed) == HQI_FORKED);
}

/* Once this is true, hq starts no more user code and calls no vendor runtime. */
static inline bool hqi_exiting(void) {
    /* Relaxed: publishes nothing, and work that starts just before an exit is allowed. */
    return HQI_UNLIKELY(atomic_load_explicit(&hqi_process_exiting, memory_order_relaxed));
}

static inline hq_status hqi_check_process(void) {
    if (hqi_forked())
        return HQI_ERROR(HQ_ERR_STATE, "hq cannot be used in a child that was forked after hq "
                                       "started its threads; fork earlier, or exec");
    return HQ_OK;
}
