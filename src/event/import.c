#include "event/import.h"

#include "base/process.h"
#include "diagnostics/bystanders.h"
#include "event/wire.h"
#include "order/promise.h"
#include "thread/crew.h"
#include "thread/venues.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <unistd.h>

enum { BATCH = 64 };

/* The watch holds no reference. So an import that nobody wants any more gives up its descriptor,
 * and keeps no thread or shutdown waiting for another process. */
typedef struct {
    hq_promise promise;
    int exporter;
    int fd; /* under `mutex`: hq's own copy while it is watched, else -1 */
} inlet;

typedef struct {
    inlet *import;        /* owned */
    hqi_failure *failure; /* owned */
} arrival;

static uv_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;

/* Under the mutex. The two descriptors are open for as long as the watch's job is under way. */
static int epoll = -1;
static int bell = -1; /* tells the watch that nothing is left */
static size_t pending;

bool hqi_imports_pending(void) {
    uv_mutex_lock(&mutex);
    const bool any = pending > 0;
    uv_mutex_unlock(&mutex);
    return any;
}

/* Under the mutex, like the next three. */
static void close_watch(void) {
    if (epoll >= 0)
        close(epoll);
    if (bell >= 0)
        close(bell);
    epoll = bell = -1;
}

/* Closing is not enough, as epoll goes by the socket and that has other descriptors. */
static void unwatch(inlet *self) {
    epoll_ctl(epoll, EPOLL_CTL_DEL, self->fd, NULL);
    close(self->fd);
    self->fd = -1;
    pending--;
}

/* False if its last reference has gone, and `destroy` is about to take the mutex. */
static bool retain_if_wanted(inlet *self) {
    hqi_refs *refs = &self->promise.source.refs;
    size_t count = atomic_load(refs);
    while (count > 0 && !atomic_compare_exchange_weak(refs, &count, count + 1))
        continue;
    return count > 0;
}

static size_t collect(arrival arrivals[BATCH]) {
    struct epoll_event ready[BATCH];
    const int ready_count = epoll_wait(epoll, ready, BATCH, 0);
    size_t count = 0;
    for (int i = 0; i < ready_count; i++) {
        inlet *self = ready[i].data.ptr;
        hqi_failure *failure = NULL;
        if (!hqi_wire_peek(self->fd, self->exporter, &failure))
            continue;
        unwatch(self);
        if (retain_if_wanted(self))
            arrivals[count++] = (arrival){self, failure};
        else
            hqi_failure_release(failure);
    }
    return count;
}

/* The exporter may have heard of all that this process has seen, so the recording follows that. */
static void complete(arrival result) {
    hq_promise *promise = &result.import->promise;
    hqi_source_fail(&promise->source, 1, result.failure);
    if (promise->source.moment)
        hqi_host_publish(promise->source.moment, NULL);
    hqi_wakeups wakeups = {0};
    hqi_promise_finish(promise, result.failure ? "import (failed)" : "import", &wakeups);
    hqi_failure_release(result.failure);
    hqi_wakeups_flush(&wakeups);
}

/* It sleeps in poll and asks epoll only under the mutex, so no import that it is told of has gone.
 */
static void watch_all(hqi_job *job, hqi_list *released) {
    (void)job;
    (void)released;
    hqi_bystander bystander;
    hqi_bystander_list(&bystander, "the wait for imported recordings", (hqi_point){0});
    atomic_store(&bystander.running_since_ns, bystander.since_ns);
    uv_mutex_lock(&mutex);
    struct pollfd both[] = {{.fd = epoll, .events = POLLIN}, {.fd = bell, .events = POLLIN}};
    uv_mutex_unlock(&mutex);
    for (bool last = false; !last;) {
        poll(both, HQI_COUNT(both), -1);
        arrival arrivals[BATCH];
        eventfd_t rings = 0;
        uv_mutex_lock(&mutex);
        if (both[1].revents)
            eventfd_read(bell, &rings);
        const size_t count = collect(arrivals);
        last = pending == 0;
        if (last) { /* before anybody sees the last import complete */
            close_watch();
            hqi_bystander_unlist(&bystander);
            hqi_crew_expect_this_thread();
        }
        uv_mutex_unlock(&mutex);
        for (size_t i = 0; i < count; i++)
            complete(arrivals[i]);
    }
}

/* Under the mutex. Sets errno if it fails. */
static bool open_watch(void) {
    return (epoll = epoll_create1(EPOLL_CLOEXEC)) >= 0 &&
           (bell = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)) >= 0;
}

static hq_status watch(inlet *self, int fd) {
    static hqi_job job = {.run = watch_all, .venue = HQI_VENUE_SERVICE};
    HQI_TRY(hqi_threads_ready());
    struct epoll_event interest = {.events = EPOLLIN, .data.ptr = self};
    uv_mutex_lock(&mutex);
    const bool first = epoll < 0;
    const int copy = fcntl(fd, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
    const bool added = copy >= 0 && (!first || open_watch()) &&
                       epoll_ctl(epoll, EPOLL_CTL_ADD, copy, &interest) == 0;
    const int error = errno;
    if (added) {
        self->fd = copy;
        pending++;
    } else if (copy >= 0) {
        close(copy);
        if (first)
            close_watch();
    }
    uv_mutex_unlock(&mutex);
    if (!added)
        return HQI_ERROR(HQ_ERR_NO_MEMORY, "cannot open a descriptor for the import: %s",
                         strerror(error));
    if (first)
        hqi_dispatch_job(&job);
    return HQ_OK;
}

static void destroy(hqi_source *source) {
    inlet *self = HQI_OWNER(source, inlet, promise.source);
    if (hqi_progress_done(source->progress) == 0) {
        hqi_expect_no_lock("giving up an import");
        uv_mutex_lock(&mutex);
        if (self->fd >= 0) {
            unwatch(self);
            if (pending == 0)
                eventfd_write(bell, 1);
        }
        uv_mutex_unlock(&mutex);
    }
    free(self);
}

static void explain(hqi_point point, hqi_cause *cause) {
    const inlet *self = HQI_OWNER(point.source, inlet, promise.source);
    cause->subject = hqi_format("an import");
    cause->activity = hqi_format("has awaited a recording of process %d", self->exporter);
    cause->since_ns = self->promise.made_ns;
}

hq_status hqi_import_create(int fd, hqi_point *point) {
    static const hqi_source_type type = {
        .kind = HQI_SOURCE_IMPORT, .destroy = destroy, .explain = explain};
    int exporter = 0;
    HQI_TRY(hqi_wire_check(fd, &exporter));
    inlet *self = malloc(sizeof *self);
    if (!self)
        return HQI_OUT_OF_MEMORY("an import");
    self->exporter = exporter;
    self->fd = -1;
    *point = hqi_promise_start(&self->promise, &type);
    hqi_failure *failure = NULL;
    if (hqi_wire_peek(fd, exporter, &failure)) {
        complete((arrival){self, failure});
        return HQ_OK;
    }
    const hq_status status = watch(self, fd);
    /* Drops the reference for completing it, as the watch takes its own then. */
    hqi_source_release_many(point->source, status == HQ_OK ? 1 : 2);
    return status;
}
