#include "base/os.h"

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

static struct timespec to_timespec(uint64_t ns) {
    return (struct timespec){(time_t)(ns / HQI_SECOND), (long)(ns % HQI_SECOND)};
}

void hqi_futex_wait(atomic_uint *word, unsigned expected, uint64_t timeout_ns) {
    const struct timespec timeout = to_timespec(timeout_ns);
    syscall(SYS_futex, word, FUTEX_WAIT_PRIVATE, expected,
            timeout_ns == UINT64_MAX ? NULL : &timeout, NULL, 0);
}

void hqi_futex_wake(atomic_uint *word) {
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

void hqi_change_core(void) {
    cpu_set_t allowed;
    const int here = sched_getcpu();
    if (here < 0 || sched_getaffinity(0, sizeof allowed, &allowed) != 0)
        return;
    cpu_set_t others = allowed;
    CPU_CLR((size_t)here, &others);
    if (sched_setaffinity(0, sizeof others, &others) == 0)
        sched_setaffinity(0, sizeof allowed, &allowed);
}

void hqi_nap(uint64_t duration_ns) {
    const struct timespec duration = to_timespec(duration_ns);
    nanosleep(&duration, NULL);
}

uint64_t hqi_coarse_ns(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
    return (uint64_t)now.tv_sec * HQI_SECOND + (uint64_t)now.tv_nsec;
}

int hqi_thread_id(void) {
    return (int)syscall(SYS_gettid);
}

bool hqi_thread_is_asleep(int thread_id) {
    char text[64];
    snprintf(text, sizeof text, "/proc/self/task/%d/stat", thread_id);
    const int file = open(text, O_RDONLY | O_CLOEXEC);
    if (file < 0)
        return false;
    const ssize_t length = read(file, text, sizeof text - 1);
    close(file);
    text[length > 0 ? length : 0] = '\0';
    /* The line starts "ID (NAME) STATE", and NAME may hold anything. */
    const char *name_end = strrchr(text, ')');
    return name_end && name_end[1] && name_end[2] != 'R';
}

int hqi_thread_start(uv_thread_t *thread, uv_thread_cb run, void *arg) {
    /* Signals that a thread raises against itself must stay deliverable. */
    static const int own[] = {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGTRAP, SIGABRT, SIGSYS, SIGPROF};
    sigset_t blocked;
    sigset_t previous;
    sigfillset(&blocked);
    for (size_t i = 0; i < HQI_COUNT(own); i++)
        sigdelset(&blocked, own[i]);
    pthread_sigmask(SIG_SETMASK, &blocked, &previous);
    const int result = uv_thread_create(thread, run, arg);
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
