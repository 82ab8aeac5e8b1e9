#include "queue/route.h"

#include "queue/ferry.h"
#include "thread/crew.h"
#include "thread/venues.h"

#include <stdlib.h>

typedef struct {
    hqi_link link;         /* in `routes`, until it closes */
    const hq_device *from; /* NULL for the host, like `to` */
    const hq_device *to;
    hqi_list waiting; /* under lock */
    bool running;     /* under lock */
    hqi_job job;
    hqi_ferry ferry; /* the job's */
} route;

static hqi_lock lock;   /* nothing is locked under it but a crew's lock */
static hqi_list routes; /* under lock */
static atomic_size_t route_count;

static void carry(route *self, hq_queue *queue, const hqi_move *move) {
    const uint64_t started_ns = hqi_queue_trace_start();
    const hq_status status = hqi_ferry_carry(&self->ferry, move);
    if (status != HQ_OK) {
        const char *to = self->to ? self->to->name : "the host";
        const char *from = self->from ? self->from->name : "the host";
        const hqi_label what = move->src ? hqi_format("a copy from %s to %s", from, to)
                                         : hqi_format("a fill of memory of %s", to);
        hqi_queue_fail(queue, status, what.text);
        hqi_ferry_clear(&self->ferry); /* a stream may stay spoilt */
    }
    hqi_queue_trace_end(queue, started_ns, move->src ? "copy" : "fill");
}

static void deliver(route *self, const hqi_cargo *cargo) {
    hq_queue *queue = cargo->queue;
    hqi_happens_after(cargo);
    if (!hqi_queue_skips(queue, NULL, NULL)) /* again, as it may have waited long */
        carry(self, queue, cargo->move);
    hqi_wakeups wakeups = {0};
    hqi_timeline_resume(&queue->timeline, &wakeups);
    hqi_wakeups_flush(&wakeups);
}

static void deliver_all(hqi_job *job, hqi_list *released) {
    (void)released;
    route *self = HQI_OWNER(job, route, job);
    for (;;) {
        hqi_lock_take(&lock);
        hqi_link *next = hqi_list_pop(&self->waiting);
        self->running = next != NULL;
        if (!next)
            hqi_crew_expect_this_thread(); /* before anyone can ask for another */
        hqi_lock_give(&lock);
        if (!next)
            return;
        deliver(self, HQI_OWNER(next, hqi_cargo, link));
    }
}

/* Under the lock. */
static route *find(const hq_device *from, const hq_device *to) {
    HQI_LIST_EACH (link, &routes) {
        route *found = HQI_OWNER(link, route, link);
        if (found->from == from && found->to == to)
            return found;
    }
    return NULL;
}

/* Under the lock. NULL without memory. */
static route *add(const hq_device *from, const hq_device *to) {
    route *made = malloc(sizeof *made);
    if (made) {
        *made = (route){
            .from = from, .to = to, .job = {.run = deliver_all, .venue = HQI_VENUE_SERVICE}};
        hqi_list_append(&routes, &made->link);
        atomic_fetch_add(&route_count, 1);
    }
    return made;
}

hq_status hqi_route_send(hqi_cargo *cargo) {
    const hq_device *from = hqi_move_home(cargo->move->src);
    const hq_device *to = hqi_move_home(cargo->move->dst);
    hqi_happens_before(cargo);
    hqi_lock_take(&lock);
    route *chosen = find(from, to);
    if (!chosen)
        chosen = add(from, to);
    const bool starts = chosen && !chosen->running;
    if (chosen) {
        hqi_list_append(&chosen->waiting, &cargo->link);
        chosen->running = true;
    }
    hqi_lock_give(&lock);
    if (starts)
        hqi_dispatch_job(&chosen->job);
    return chosen ? HQ_OK : HQI_OUT_OF_MEMORY("a route between devices");
}

void hqi_routes_close_idle(const hq_device *device) {
    hqi_list closed = {0};
    hqi_lock_take(&lock);
    for (hqi_link *next = routes.first; next;) {
        route *self = HQI_OWNER(next, route, link);
        next = next->next;
        if (!self->running && (!device || self->from == device || self->to == device)) {
            hqi_list_remove(&routes, &self->link);
            hqi_list_append(&closed, &self->link);
        }
    }
    hqi_lock_give(&lock);
    for (hqi_link *link = hqi_list_pop(&closed); link; link = hqi_list_pop(&closed)) {
        route *self = HQI_OWNER(link, route, link);
        hqi_ferry_clear(&self->ferry);
        free(self);
        atomic_fetch_sub(&route_count, 1);
    }
}

bool hqi_routes_exist(void) {
    return atomic_load(&route_count) > 0;
}
