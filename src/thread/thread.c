#include "thread/thread.h"

#include "base/os.h"
#include "thread/inheritance.h"

#include <hq/types.h>

#define SURPLUS_IDLE_NS (500 * HQI_MILLISECOND)

_Thread_local bool hqi_thread_is_ours;

static uv_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static unsigned live;        /* under mutex, like the next two */
static uv_thread_t unjoined; /* the thread that ended last */
static bool has_unjoined;
static atomic_int start_error;

/* In a shutdown each thread joins the one that ended before it, and the caller joins the last. At
 * any other time nobody is there to do that. */
static void end_this_thread(void) {
    uv_mutex_lock(&mutex);
    const bool stopping = atomic_load(&hqi_process) == HQI_THREADS_STOPPING;
    uv_thread_t previous = unjoined;
    const bool has_previous = has_unjoined;
    unjoined = uv_thread_self();
    has_unjoined = stopping;
    live--;
    uv_mutex_unlock(&mutex);
    if (has_previous)
        uv_thread_join(&previous);
    if (!stopping)
        pthread_detach(pthread_self());
}

static void thread_main(void *arg) {
    hqi_thread_kind *kind = arg;
    hqi_thread_is_ours = true;
    hqi_thread_set_name(kind->name);
    hqi_inheritance_apply();
    kind->main(kind);
    if (!hqi_forked())
        end_this_thread();
}

bool hqi_thread_start(hqi_thread_kind *kind) {
    uv_mutex_lock(&mutex);
    if (live++ == 0) {
        hqi_inheritance_capture();
        hqi_process_state none = HQI_NO_THREADS;
        atomic_compare_exchange_strong(&hqi_process, &none, HQI_THREADS_UNKEPT);
    }
    uv_mutex_unlock(&mutex);
    const int result = hqi_thread_create(thread_main, kind);
    atomic_store(&start_error, result);
    if (result != 0) {
        uv_mutex_lock(&mutex);
        live--;
        uv_mutex_unlock(&mutex);
    }
    return result == 0;
}

int hqi_thread_start_error(void) {
    return atomic_load(&start_error);
}

uint64_t hqi_thread_idle_time(bool needed) {
    const hqi_process_state state = atomic_load(&hqi_process);
    if (state == HQI_THREADS_STOPPING)
        return 0;
    return needed && state == HQI_THREADS_KEPT ? HQ_FOREVER : SURPLUS_IDLE_NS;
}

void hqi_thread_keep_all(void) {
    uv_mutex_lock(&mutex);
    if (live > 0) /* or a shutdown has just ended them */
        atomic_store(&hqi_process, HQI_THREADS_KEPT);
    uv_mutex_unlock(&mutex);
}

/* Enters and leaves with the mutex held. The thread's destructors of thread-local storage may yet
 * give work, and so start a thread. It counts as live meanwhile. */
static void join_last_thread(void) {
    uv_thread_t last = unjoined;
    has_unjoined = false;
    live++;
    uv_mutex_unlock(&mutex);
    uv_thread_join(&last);
    uv_mutex_lock(&mutex);
    live--;
}

bool hqi_threads_have_ended(void) {
    uv_mutex_lock(&mutex);
    if (live == 0 && has_unjoined)
        join_last_thread();
    const bool ended = live == 0 && !has_unjoined;
    if (ended) {
        atomic_store(&start_error, 0);
        atomic_store(&hqi_process, HQI_NO_THREADS);
    }
    uv_mutex_unlock(&mutex);
    return ended;
}
