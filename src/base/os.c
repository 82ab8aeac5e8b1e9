#include "base/os.h"

#include "base/lock_check.h"

#include <fcntl.h>
#include <link.h>
#include <linux/futex.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

enum { MAX_SIGNAL = 64 };

/* At most 68 years, which any system can express. */
static struct timespec to_timespec(uint64_t ns) {
    return (struct timespec){.tv_sec = (time_t)hqi_min(ns / HQI_SECOND, INT32_MAX),
                             .tv_nsec = (long)(ns % HQI_SECOND)};
}

void hqi_futex_wait(atomic_uint *word, unsigned expected, uint64_t timeout_ns) {
    const struct timespec span = to_timespec(timeout_ns);
#if defined(SYS_futex_time64) && SYS_futex_time64 != SYS_futex
    /* This call takes 32-bit seconds, however wide the C library's time_t is. */
    const long timeout[] = {(long)span.tv_sec, span.tv_nsec};
#else
    const struct timespec timeout = span;
#endif
    syscall(SYS_futex, word, FUTEX_WAIT_PRIVATE, expected,
            timeout_ns == UINT64_MAX ? NULL : &timeout, NULL, 0);
}

void hqi_futex_wake(atomic_uint *word) {
    hqi_expect_no_lock("a futex wake");
    syscall(SYS_futex, word, FUTEX_WAKE_PRIVATE, 1, NULL, NULL, 0);
}

void hqi_yield(void) {
    sched_yield();
}

bool hqi_was_preempted(void) {
    static _Thread_local long seen;
    struct rusage usage = {0};
    getrusage(RUSAGE_THREAD, &usage);
    const bool preempted = usage.ru_nivcsw != seen;
    seen = usage.ru_nivcsw;
    return preempted;
}

int hqi_current_core(void) {
    return sched_getcpu();
}

void hqi_nap(uint64_t duration_ns) {
    const struct timespec duration = to_timespec(duration_ns);
    nanosleep(&duration, NULL);
}

static uint64_t read_clock(clockid_t clock) {
    struct timespec now = {0};
    clock_gettime(clock, &now);
    return (uint64_t)now.tv_sec * HQI_SECOND + (uint64_t)now.tv_nsec;
}

uint64_t hqi_coarse_ns(void) {
    return read_clock(CLOCK_MONOTONIC_COARSE);
}

int hqi_thread_id(void) {
    return (int)syscall(SYS_gettid);
}

hqi_thread_state hqi_thread_state_of(int thread_id) {
    char text[64];
    snprintf(text, sizeof text, "/proc/self/task/%d/stat", thread_id);
    const int file = open(text, O_RDONLY | O_CLOEXEC);
    if (file < 0)
        return HQI_THREAD_UNKNOWN;
    const ssize_t length = read(file, text, sizeof text - 1);
    close(file);
    text[length > 0 ? length : 0] = '\0';
    /* The line starts "ID (NAME) STATE", and NAME may hold anything. */
    const char *name_end = strrchr(text, ')');
    if (!name_end || !name_end[1])
        return HQI_THREAD_UNKNOWN;
    return name_end[2] == 'R' ? HQI_THREAD_AWAKE : HQI_THREAD_ASLEEP;
}

clockid_t hqi_thread_clock(void) {
    clockid_t clock = 0;
    pthread_getcpuclockid(pthread_self(), &clock);
    return clock;
}

uint64_t hqi_cpu_time(clockid_t clock) {
    return read_clock(clock);
}

static uint64_t to_ns(struct timeval time) {
    return (uint64_t)time.tv_sec * HQI_SECOND + (uint64_t)time.tv_usec * HQI_MICROSECOND;
}

hqi_usage hqi_thread_usage(void) {
    struct rusage usage = {0};
    getrusage(RUSAGE_THREAD, &usage);
    return (hqi_usage){uv_hrtime(), to_ns(usage.ru_utime) + to_ns(usage.ru_stime), usage.ru_nvcsw};
}

/* System calls, because musl refuses these functions for a single thread. */
int hqi_thread_policy(int thread_id, struct sched_param *priority) {
    syscall(SYS_sched_getparam, thread_id, priority);
    return (int)syscall(SYS_sched_getscheduler, thread_id) & ~SCHED_RESET_ON_FORK;
}

bool hqi_thread_is_real_time(void) {
    struct sched_param priority = {0};
    hqi_thread_policy(0, &priority);
    return priority.sched_priority > 0;
}

hqi_signal_mask hqi_blocked_signals(void) {
    sigset_t set;
    pthread_sigmask(SIG_SETMASK, NULL, &set);
    hqi_signal_mask mask = 0;
    for (int number = 1; number <= MAX_SIGNAL; number++)
        mask |= (hqi_signal_mask)(sigismember(&set, number) == 1) << (number - 1);
    return mask;
}

void hqi_block_signals(hqi_signal_mask mask) {
    sigset_t set;
    sigemptyset(&set);
    for (; mask; mask &= mask - 1)
        sigaddset(&set, __builtin_ctzll(mask) + 1);
    pthread_sigmask(SIG_SETMASK, &set, NULL);
}

void hqi_block_process_signals(void) {
    /* Signals that a thread raises against itself must stay deliverable. */
    static const int own[] = {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGTRAP, SIGABRT, SIGSYS, SIGPROF};
    sigset_t blocked;
    sigfillset(&blocked);
    for (size_t i = 0; i < HQI_COUNT(own); i++)
        sigdelset(&blocked, own[i]);
    pthread_sigmask(SIG_SETMASK, &blocked, NULL);
}

/* As large as the main thread's. With no limit on that, the default would be only 2 MiB. */
static size_t stack_size(void) {
    const size_t least = (size_t)(sizeof(void *) < 8 ? 2 : 8) << 20;
    const size_t own_use = (size_t)128 << 10; /* hq's frames and thread-local storage */
    struct rlimit limit = {0};
    getrlimit(RLIMIT_STACK, &limit);
    const bool larger = limit.rlim_cur > least && limit.rlim_cur < SIZE_MAX / 4;
    return (larger ? (size_t)limit.rlim_cur : least) + own_use;
}

int hqi_thread_create(uv_thread_cb run, void *arg) {
    const uv_thread_options_t options = {.flags = UV_THREAD_HAS_STACK_SIZE,
                                         .stack_size = stack_size()};
    uv_thread_t thread;
    sigset_t previous;
    pthread_sigmask(SIG_SETMASK, NULL, &previous);
    hqi_block_process_signals();
    const int result = uv_thread_create_ex(&thread, &options, run, arg);
    pthread_sigmask(SIG_SETMASK, &previous, NULL);
    return result;
}

void hqi_thread_set_name(const char *name) {
    prctl(PR_SET_NAME, name);
}

char *hqi_map_pages(size_t size) {
    char *pages = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    return pages == MAP_FAILED ? NULL : pages;
}

typedef struct {
    const char *prefix;
    char *path;
    size_t size;
} library_search;

static int match_library(struct dl_phdr_info *library, size_t info_size, void *arg) {
    (void)info_size;
    const library_search *search = arg;
    const char *slash = strrchr(library->dlpi_name, '/');
    const char *file = slash ? slash + 1 : library->dlpi_name;
    if (strncmp(file, search->prefix, strlen(search->prefix)) != 0)
        return 0;
    snprintf(search->path, search->size, "%s", library->dlpi_name);
    return 1;
}

bool hqi_find_loaded_library(const char *prefix, char *path, size_t size) {
    path[0] = '\0';
    library_search search = {prefix, path, size};
    return dl_iterate_phdr(match_library, &search) != 0;
}
