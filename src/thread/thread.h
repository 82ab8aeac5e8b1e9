/* Starting and ending hq's threads. */
#pragma once

#include "base/process.h"

/* What threads of one kind are called, and what they do. Lives as long as the process. */
typedef struct hqi_thread_kind {
    const char *name;
    void (*main)(struct hqi_thread_kind *kind);
} hqi_thread_kind;

extern _Thread_local bool hqi_thread_is_ours;

/* False if the system refuses; the caller sees to it that somebody tries again. */
bool hqi_thread_start(hqi_thread_kind *kind);

/* Why the latest start failed, as a libuv result; 0 if it did not. */
int hqi_thread_start_error(void);

/* How long an idle thread may sleep before it ends. `needed` is false for a surplus one. */
uint64_t hqi_thread_idle_time(bool needed);

/* From now on the threads that are needed stay when they are idle. */
void hqi_thread_keep_all(void);

/* True if no thread is left. The process then counts as one without hq's threads. */
bool hqi_threads_have_ended(void);
