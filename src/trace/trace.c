/* When the trace is written. */
#include "trace/trace.h"

#include "base/os.h"
#include "base/settings.h"
#include "base/text.h"
#include "trace/file.h"

#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <string.h>

atomic_bool hqi_trace_enabled;

static hqi_label quoted_name;
static uint64_t origin_ns;
static uv_pid_t owner;
static hqi_trace_file file;
/* Guards the file's descriptor. A write may take long, so others sleep meanwhile. */
static pthread_mutex_t writing = PTHREAD_MUTEX_INITIALIZER;

typedef struct {
    sigset_t sigpipe;
    sigset_t previous_mask;
    bool was_pending;
} sigpipe_hold;

/* For this thread only, since the signal's handler is the program's. */
static sigpipe_hold hold_sigpipe(void) {
    sigpipe_hold hold;
    sigemptyset(&hold.sigpipe);
    sigaddset(&hold.sigpipe, SIGPIPE);
    pthread_sigmask(SIG_BLOCK, &hold.sigpipe, &hold.previous_mask);
    sigset_t pending;
    sigpending(&pending);
    hold.was_pending = sigismember(&pending, SIGPIPE) == 1;
    return hold;
}

static void discard_sigpipe(const sigpipe_hold *hold) {
    if (!hold->was_pending)
        sigtimedwait(&hold->sigpipe, NULL, &(struct timespec){0});
    pthread_sigmask(SIG_SETMASK, &hold->previous_mask, NULL);
}

static void give_up(int error) {
    atomic_store(&hqi_trace_enabled, false);
    const sigpipe_hold hold = hold_sigpipe(); /* stderr may be the very pipe that broke */
    fprintf(stderr, "hq: cannot write HQ_TRACE=%s: %s\n", quoted_name.text, strerror(error));
    discard_sigpipe(&hold);
}

static int write_file(bool last) {
    const sigpipe_hold hold = hold_sigpipe();
    const int error = hqi_trace_file_write(&file, origin_ns);
    discard_sigpipe(&hold);
    /* Once it is closed, no other thread can begin a write that the exit would cut short. */
    const int close_error = error || last ? hqi_trace_file_close(&file) : 0;
    return error ? error : close_error;
}

static void flush(bool last) {
    /* A forked child must not write, and may have inherited the mutex locked. */
    if (!hqi_tracing() || uv_os_getpid() != owner)
        return;
    /* A stream cannot take a document back, so it gets only the last. */
    if (!last && !file.rewritable)
        return;
    pthread_mutex_lock(&writing);
    const int error = file.descriptor >= 0 ? write_file(last) : 0;
    pthread_mutex_unlock(&writing);
    /* Outside the mutex, since a thread that waits for it may hold stderr's lock. */
    if (error)
        give_up(error);
}

void hqi_trace_flush(void) {
    flush(false);
}

/* Runs after the program's exit handlers, whose waits belong in the trace. The priority puts it
 * after the program's destructors too, when hq is linked statically. */
__attribute__((destructor(101))) static void flush_at_exit(void) {
    flush(true);
}

/* A child that lives on would keep a pipe's reader from seeing the end. */
static void close_in_child(void) {
    hqi_trace_file_close(&file);
}

void hqi_trace_start(void) {
    const char *name = hqi_environment("HQ_TRACE");
    if (!name)
        return;
    quoted_name = hqi_quote(name);
    const int error = hqi_trace_log_open() ? hqi_trace_file_open(&file, name) : errno;
    if (error) {
        give_up(error);
        return;
    }
    pthread_atfork(NULL, NULL, close_in_child);
    origin_ns = uv_hrtime();
    owner = uv_os_getpid();
    atomic_store(&hqi_trace_enabled, true);
}
