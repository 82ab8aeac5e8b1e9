#include "queue/fanout.h"

#include "order/promise.h"
#include "queue/append.h"
#include "queue/orphans.h"

#include <hq/device.h>

#include <stdlib.h>

typedef struct {
    hq_queue *queue; /* valid while locked */
    bool released;
    bool spent;     /* released, with all its work ended */
    hqi_point tail; /* owned */
    hqi_duty duty;
} member;

typedef struct {
    hq_device *device;
    member *members;
    size_t count;
} roster;

static hq_status lock_all(hq_device *device, roster *all) {
    *all = (roster){.device = device};
    HQI_TRY(hqi_check_process());
    hqi_lock_take(&device->queues_lock);
    if (device->queue_count == 0)
        return HQ_OK;
    all->members = malloc(device->queue_count * sizeof *all->members);
    if (!all->members) {
        hqi_lock_give(&device->queues_lock);
        return HQI_OUT_OF_MEMORY("a list of the device's queues");
    }
    HQI_LIST_EACH (link, &device->queues) {
        hq_queue *queue = HQI_OWNER(link, hq_queue, timeline.link);
        hqi_lock_take(&queue->timeline.lock);
        const bool released = atomic_load(&queue->timeline.handles) == 0;
        const bool spent = released && !hqi_queue_needs_mark(queue) &&
                           hqi_point_is_complete(hqi_queue_known_tail(queue));
        all->members[all->count++] = (member){.queue = queue, .released = released, .spent = spent};
    }
    return HQ_OK;
}

static void unlock_all(roster *all, bool stay) {
    for (size_t i = 0; i < all->count; i++)
        all->members[i].duty = hqi_queue_unlock(all->members[i].queue);
    hqi_lock_give(&all->device->queues_lock);
    for (size_t i = 0; i < all->count; i++)
        hqi_duty_drive(&all->members[i].duty);
    for (size_t i = 0; i < all->count; i++) {
        if (stay && !all->members[i].released)
            hqi_duty_stay(&all->members[i].duty);
        else
            hqi_point_release(all->members[i].duty.issued);
    }
}

static void dismiss(roster *all) {
    for (size_t i = 0; i < all->count; i++)
        hqi_point_release(all->members[i].tail);
    free(all->members);
}

static bool takes_waits(const member *m) {
    return !m->spent && !m->queue->closed;
}

/* Room for `waits` waits, and on a stream for `marks` marks. */
static hq_status reserve(const member *m, size_t waits, unsigned marks) {
    if (!takes_waits(m))
        return HQ_OK;
    return hqi_queue_reserve(m->queue, waits, waits * HQI_WAIT_SIZE, m->queue->stream ? marks : 0);
}

static void append_wait(const member *m, hqi_point point) {
    if (takes_waits(m) && !hqi_queue_can_drop_wait(m->queue, point))
        hqi_queue_append_wait(m->queue, point);
}

hq_status hqi_device_wait(hq_device *device, hqi_point point) {
    HQI_TRY(hqi_pool_ready());
    roster all;
    HQI_TRY(lock_all(device, &all));
    hq_status status = HQ_OK;
    for (size_t i = 0; i < all.count && status == HQ_OK; i++)
        status = reserve(&all.members[i], 1, 0);
    for (size_t i = 0; i < all.count && status == HQ_OK; i++)
        append_wait(&all.members[i], point);
    unlock_all(&all, status == HQ_OK);
    dismiss(&all);
    return status;
}

/* One queue, the hub, waits for all others, and they for it: two waits per queue, which stay on
 * the device wherever the vendor can express them. */
static hq_status append_barrier(const roster *all) {
    const member *hub = NULL;
    for (size_t i = 0; i < all->count; i++)
        hub = takes_waits(&all->members[i]) ? &all->members[i] : hub;
    if (!hub)
        return HQ_OK;
    for (size_t i = 0; i < all->count; i++)
        HQI_TRY(reserve(&all->members[i], &all->members[i] == hub ? all->count - 1 : 1, 1));
    /* Latest first: queues tend to end in the order of their creation, so the hub wakes once. */
    for (size_t i = all->count; i-- > 0;) {
        const member *m = &all->members[i];
        if (m != hub && !m->spent)
            append_wait(hub, hqi_queue_tail(m->queue));
    }
    const hqi_point passed = hqi_queue_tail(hub->queue);
    for (size_t i = 0; i < all->count; i++) {
        if (&all->members[i] != hub)
            append_wait(&all->members[i], passed);
    }
    return HQ_OK;
}

hq_status hq_device_barrier(hq_device *device) {
    HQI_REQUIRE(device);
    HQI_TRY(hqi_pool_ready());
    roster all;
    HQI_TRY(lock_all(device, &all));
    const hq_status status = append_barrier(&all);
    unlock_all(&all, status == HQ_OK);
    dismiss(&all);
    return status;
}

/* On success the caller dismisses `all`. */
static hq_status take_tails(hq_device *device, roster *all) {
    HQI_TRY(lock_all(device, all));
    hq_status status = HQ_OK;
    for (size_t i = 0; i < all->count && status == HQ_OK; i++)
        status = hqi_queue_reserve_tail(all->members[i].queue);
    for (size_t i = 0; i < all->count && status == HQ_OK; i++)
        all->members[i].tail = hqi_point_retain(hqi_queue_tail(all->members[i].queue));
    unlock_all(all, false);
    if (status != HQ_OK)
        dismiss(all);
    return status;
}

hq_status hqi_device_join(hq_device *device, hqi_point *point) {
    roster all;
    HQI_TRY(take_tails(device, &all));
    hqi_points inputs = {0};
    const bool room = hqi_points_reserve(&inputs, all.count);
    for (size_t i = 0; room && i < all.count; i++) {
        if (!all.members[i].spent)
            inputs.items[inputs.count++] = hqi_point_retain(all.members[i].tail);
    }
    dismiss(&all);
    return room ? hqi_join_create(&inputs, point) : HQI_OUT_OF_MEMORY("a join");
}

static hq_status await_tails(const roster *all, hqi_sync *sync) {
    for (size_t i = 0; i < all->count; i++) {
        if (hqi_point_needs_this_thread(all->members[i].tail))
            return hqi_sync_deadlock(sync, all->members[i].tail);
    }
    for (size_t i = all->count; i-- > 0;)
        HQI_TRY(hqi_sync_point(sync, all->members[i].tail));
    return HQ_OK;
}

/* Released queues go first: unlike the others, they have no call of their own to report to. */
static hq_status deliver_failure(const roster *all) {
    HQI_TRY(hqi_orphans_deliver(all->device));
    hqi_failure *live = NULL;
    for (size_t i = 0; i < all->count; i++) {
        hqi_failure *failure = hqi_point_failure(all->members[i].tail);
        if (all->members[i].released && hqi_failure_claim(failure))
            return hqi_failure_deliver(failure);
        if (!all->members[i].released && !live)
            live = failure;
    }
    return hqi_failure_deliver(live);
}

hq_status hqi_device_drain(hq_device *device, hqi_sync *sync) {
    roster all;
    HQI_TRY(take_tails(device, &all));
    const hq_status status = await_tails(&all, sync);
    dismiss(&all);
    return status;
}

hq_status hq_device_sync(hq_device *device, uint64_t timeout_ns) {
    HQI_REQUIRE(device);
    hqi_sync sync = {.call = __func__, .timeout_ns = timeout_ns};
    roster all;
    HQI_TRY(take_tails(device, &all));
    hq_status status = await_tails(&all, &sync);
    if (status == HQ_OK)
        status = deliver_failure(&all);
    dismiss(&all);
    return status;
}

bool hqi_device_is_busy(hq_device *device) {
    bool busy = false;
    hqi_lock_take(&device->queues_lock);
    HQI_LIST_EACH (link, &device->queues) {
        hq_queue *queue = HQI_OWNER(link, hq_queue, timeline.link);
        hqi_lock_take(&queue->timeline.lock);
        busy |=
            (queue->dirty && !queue->closed) || !hqi_point_is_complete(hqi_queue_known_tail(queue));
        hqi_lock_give(&queue->timeline.lock);
    }
    hqi_lock_give(&device->queues_lock);
    return busy;
}
