/* Exports: whoever completes the recording sends its result, so they need no thread. */
#include "diagnostics/bystanders.h"
#include "event/event.h"
#include "event/wire.h"
#include "thread/venues.h"

#include <pthread.h>
#include <stdlib.h>
#include <unistd.h>

typedef struct {
    hqi_waiter waiter;
    hqi_follow_up follow_up;
    hqi_point point; /* owned */
    hqi_bystander bystander;
    hqi_link link; /* in `unsent`, for as long as there is a writer */
    int writer;    /* under `mutex`; -1 once closed */
} outlet;

/* Held across a fork, so that the child knows each writer that it has inherited. */
static uv_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static hqi_list unsent;

static void lock(void) {
    uv_mutex_lock(&mutex);
}

static void unlock(void) {
    uv_mutex_unlock(&mutex);
}

/* Under the mutex, like the next. */
static void close_writer(outlet *self) {
    hqi_list_remove(&unsent, &self->link);
    close(self->writer);
    self->writer = -1;
}

/* This counts as giving the status to the user, but is no error of the thread that it runs on. */
static void send_result(outlet *self) {
    hqi_failure *failure = hqi_point_failure(self->point);
    hqi_point_note_seen(self->point);
    hqi_failure_claim(failure);
    hqi_wire_send(self->writer, failure);
    close_writer(self);
}

/* A child that kept the writers would hide its parent's death from the importers. */
static void disown_in_child(void) {
    while (unsent.first)
        close_writer(HQI_OWNER(unsent.first, outlet, link));
    unlock();
}

/* A sync can return, and the program end, before the completing thread has got to the export. */
static void send_at_exit(void) {
    lock();
    for (hqi_link *link = unsent.first; link;) {
        outlet *self = HQI_OWNER(link, outlet, link);
        link = link->next;
        if (hqi_point_is_complete(self->point))
            send_result(self);
    }
    unlock();
}

static void install_handlers(void) {
    pthread_atfork(lock, unlock, disown_in_child);
    atexit(send_at_exit);
}

static void finish(hqi_follow_up *follow_up, hqi_wakeups *wakeups) {
    (void)wakeups;
    outlet *self = HQI_OWNER(follow_up, outlet, follow_up);
    hqi_bystander_unlist(&self->bystander);
    lock();
    if (self->writer >= 0)
        send_result(self);
    unlock();
    hqi_point_release(self->point);
    free(self);
}

static void fire(hqi_waiter *waiter, hqi_wakeups *wakeups) {
    hqi_wakeups_follow(wakeups, &HQI_OWNER(waiter, outlet, waiter)->follow_up);
}

static hq_status open_wire(outlet *self, int *fd) {
    static uv_once_t once = UV_ONCE_INIT;
    uv_once(&once, install_handlers);
    hqi_wire wire;
    lock();
    const hq_status status = hqi_wire_open(&wire);
    if (status == HQ_OK) {
        self->writer = wire.writer;
        hqi_list_append(&unsent, &self->link);
        *fd = wire.reader;
    }
    unlock();
    return status;
}

/* Takes over the point if it succeeds. */
static hq_status start(hqi_point point, hqi_haste haste, int *fd) {
    /* Threads are started only if the watch may need them, so that a child can still use hq. */
    if (!hqi_point_is_complete(point) && point.source->type->kind != HQI_SOURCE_PROMISE)
        HQI_TRY(hqi_threads_ready());
    outlet *self = malloc(sizeof *self);
    if (!self)
        return HQI_OUT_OF_MEMORY("an export");
    *self = (outlet){.waiter.fire = fire, .follow_up.run = finish, .point = point};
    const hq_status status = open_wire(self, fd);
    if (status != HQ_OK) {
        free(self);
        return status;
    }
    hqi_bystander_list(&self->bystander, "an export", point);
    hqi_point_hurry(point, haste);
    hqi_point_retain(point); /* another thread may finish the export during the watch */
    hqi_wakeups wakeups = {0};
    hqi_point_watch(point, &self->waiter, &wakeups);
    hqi_wakeups_flush(&wakeups);
    hqi_point_release(point);
    return HQ_OK;
}

hq_status hq_event_export(hq_event *event, int *fd) {
    HQI_REQUIRE(fd);
    *fd = -1;
    HQI_REQUIRE(event);
    HQI_TRY(hqi_check_process());
    hqi_point point = {0};
    HQI_TRY(hqi_event_snapshot_to_watch(event, &point));
    const hq_status status = start(point, hqi_event_haste(event), fd);
    if (status != HQ_OK)
        hqi_point_release(point);
    return status;
}
