/* Collecting the timeline that HQ_TRACE asks for. */
#pragma once

#include "trace/log.h"

extern atomic_bool hqi_trace_enabled;

static inline bool hqi_tracing(void) {
    /* Acquire: pairs with hqi_trace_start, which sets up the log first. */
    return HQI_UNLIKELY(atomic_load_explicit(&hqi_trace_enabled, memory_order_acquire));
}

/* Reads HQ_TRACE. Called once, before any queue exists. */
void hqi_trace_start(void);

/* Rewrites the file with everything collected so far, if tracing is on. Does nothing for a stream,
 * which is written at exit. Any thread may call it, but it may sleep: hold no hqi_lock. */
void hqi_trace_flush(void);
