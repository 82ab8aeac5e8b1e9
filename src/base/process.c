#include "base/process.h"

#include <pthread.h>
#include <stdlib.h>
#include <uv.h>

_Atomic(hqi_process_state) hqi_process;
atomic_bool hqi_process_exiting;
atomic_uint hqi_fork_depth;

static void note_fork(void) {
    atomic_fetch_add(&hqi_fork_depth, 1);
    if (atomic_load(&hqi_process) != HQI_NO_THREADS)
        atomic_store(&hqi_process, HQI_FORKED);
}

static void note_exit(void) {
    atomic_store(&hqi_process_exiting, true);
}

void hqi_process_watch_exit(void) {
    atexit(note_exit);
}

static void install_handlers(void) {
    pthread_atfork(NULL, NULL, note_fork);
    hqi_process_watch_exit();
}

void hqi_process_watch(void) {
    static uv_once_t once = UV_ONCE_INIT;
    uv_once(&once, install_handlers);
}
