#include "queue/fanout.h"

#include "base/deadline.h"
#include "dev/health.h"
#include "order/join.h"
#include "order/promise.h"
#include "queue/never_block.h"
#include "queue/orphans.h"

#include <hq/device.h>

#include <stdlib.h>

typedef struct {
    hq_queue *queue; /* valid while locked */
    bool released;
    bool shared;
    bool spent;       /* released, with all its work ended */
    hqi_point tail;   /* owned */
    bool waits;       /* in a device-wide wait: it needs one */
    uint64_t arrival; /* in a barrier: the count of its tail, unless it is the hub */
    hqi_duty duty;
} member;

typedef struct {
    hq_device *device;
    member *members;
    size_t count;
    member *hub;          /* of a barrier */
    hqi_point leftover;   /* owned; stands for the queues that are released and spent */
    hqi_moment *departed; /* owned; theirs, while checking */
    uint64_t grace_ns;    /* in a poll: how long the record on a shared stream may take */
} roster;

/* With all locked. */
static void find_departed(roster *all) {
    for (size_t i = 0; i < all->count; i++) {
        const hqi_timeline *timeline = &all->members[i].queue->timeline;
        if (all->members[i].spent && timeline->strand)
            hqi_strand_depart(timeline->strand, &all->device->departed);
    }
    all->departed = hqi_departed_now(&all->device->departed);
}

static hq_status lock_all(hq_device *device, hqi_fanout_kind kind, hqi_point awaited, roster *all) {
    *all = (roster){.device = device};
    uint64_t grace_ns = 0;
    HQI_TRY(hqi_device_check_process(device));
    HQI_TRY(hqi_shared_vet_device(device, kind, awaited, &grace_ns));
    all->grace_ns = grace_ns;
    hqi_lock_take(&device->queues_lock);
    hqi_happens_after(&device->queues); /* those that have ended and left */
    if (device->queues.first &&
        !(all->members = malloc(device->queue_count * sizeof *all->members))) {
        hqi_lock_give(&device->queues_lock);
        return HQI_OUT_OF_MEMORY("a list of the device's queues");
    }
    HQI_LIST_EACH (link, &device->queues) {
        hq_queue *queue = HQI_OWNER(link, hq_queue, timeline.link);
        hqi_lock_take(&queue->timeline.lock);
        const bool released = atomic_load(&queue->timeline.handles) == 0;
        const bool spent = released && !hqi_queue_needs_mark(queue) &&
                           hqi_point_is_complete(hqi_queue_known_tail(queue));
        all->members[all->count++] = (member){.queue = queue,
                                              .released = released,
                                              .shared = atomic_load(&queue->shared),
                                              .spent = spent};
    }
    if (hqi_checking())
        find_departed(all);
    return HQ_OK;
}

/* Each wait of a barrier needs its mark issued, or it would park and be left to another thread. So
 * first come the others' marks, and then the hub's waits and mark. */
static void drive_to_barrier(roster *all) {
    for (member *m = all->members; m < all->members + all->count; m++) {
        if (m != all->hub && m->duty.owned &&
            !hqi_timeline_drive_and_keep(m->duty.owned, m->arrival))
            m->duty.owned = NULL;
    }
    hqi_duty_drive(&all->hub->duty);
    all->hub->duty = (hqi_duty){.issued = all->hub->duty.issued};
}

static void unlock_all(roster *all, bool stay) {
    for (size_t i = 0; i < all->count; i++)
        all->members[i].duty = hqi_queue_unlock(all->members[i].queue);
    hqi_lock_give(&all->device->queues_lock);
    if (all->hub && !all->device->is_cpu)
        drive_to_barrier(all);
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
    hqi_point_release(all->leftover);
    hqi_moment_release(all->departed);
    free(all->members);
}

/* Whether a released queue has left its device yet is up to timing, and must make no difference. */
static hq_status find_leftover(roster *all) {
    hqi_failure *failure = hqi_orphans_unpassed(all->device);
    for (size_t i = 0; i < all->count && !failure; i++) {
        const member *m = &all->members[i];
        hqi_failure *own = m->spent ? hqi_point_failure(hqi_queue_known_tail(m->queue)) : NULL;
        failure = hqi_orphan_is_unpassed(m->queue, own) ? own : NULL;
    }
    if (!failure && !all->departed)
        return HQ_OK;
    all->leftover = hqi_complete_point(failure, all->departed);
    return all->leftover.source ? HQ_OK : HQI_OUT_OF_MEMORY("a recording");
}

static bool takes_waits(const member *m) {
    return !m->spent && !m->queue->closed && !hqi_queue_gives_stream_back(m->queue);
}

/* Room for `waits` waits, and on a stream for `marks` marks. */
static hq_status reserve(const member *m, size_t waits, unsigned marks) {
    if (!takes_waits(m)) /* but the hub may need its tail */
        return hqi_queue_reserve_tail(m->queue, HQI_NATIVE_PLAIN);
    return hqi_queue_reserve(m->queue, waits, waits * HQI_WAIT_SIZE, m->queue->stream ? marks : 0);
}

static void append_wait(const member *m, hqi_point point) {
    if (takes_waits(m) && !hqi_queue_can_drop_wait(m->queue, point))
        hqi_queue_append_wait(m->queue, point, HQI_WAIT_PLAIN);
}

static hq_status wait_everywhere(hq_device *device, const hqi_wait_plan *plan, hqi_wait_kind kind) {
    roster all;
    HQI_TRY(lock_all(device, HQI_FANOUT_WAIT, plan->whole, &all));
    hq_status status = HQ_OK;
    for (size_t i = 0; i < all.count && status == HQ_OK; i++) {
        member *m = &all.members[i];
        m->waits = takes_waits(m) && !hqi_queue_can_drop_plan(m->queue, plan);
        status = m->waits ? hqi_queue_reserve_plan(m->queue, plan) : HQ_OK;
    }
    for (size_t i = 0; i < all.count && status == HQ_OK; i++) {
        if (all.members[i].waits)
            hqi_queue_append_plan(all.members[i].queue, plan, kind);
    }
    unlock_all(&all, status == HQ_OK);
    dismiss(&all);
    return status;
}

hq_status hqi_device_wait(hq_device *device, hqi_point point, hqi_wait_kind kind) {
    HQI_TRY(hqi_threads_ready());
    if (atomic_load(&device->shared_queues) > 0) /* which may then not have to stay */
        hqi_point_poll(point);
    hqi_wait_plan plan = hqi_wait_plan_make(device, point);
    const hq_status status = wait_everywhere(device, &plan, kind);
    hqi_wait_plan_clear(&plan);
    return status;
}

/* Whichever queue refuses to stay, the answer is the same. */
static hq_status check_never_block(const roster *all) {
    hq_queue *queue = NULL;
    for (const member *m = all->members; m < all->members + all->count; m++)
        queue = !m->released && hqi_queue_refuses_to_stay(m->queue) ? m->queue : queue;
    if (!queue)
        return HQ_OK;
    for (const member *m = all->members; m < all->members + all->count; m++) {
        if (!m->spent && (m->queue != queue || all->count > 1))
            HQI_TRY(hqi_never_block_check_partner(queue, m->queue));
    }
    if (hqi_point_failure(all->leftover))
        return hqi_would_block(queue, "the barrier has to pass on the failure of a released queue");
    return hqi_never_block_check(queue, true);
}

/* One queue, the hub, waits for all others, and they for it: two waits per queue, which stay on
 * the device wherever the vendor can express them. */
static hq_status append_barrier(roster *all) {
    member *hub = NULL;
    for (size_t i = 0; i < all->count; i++)
        hub = takes_waits(&all->members[i]) ? &all->members[i] : hub;
    if (!hub)
        return HQ_OK;
    HQI_TRY(find_leftover(all));
    if (!all->device->is_cpu)
        HQI_TRY(check_never_block(all));
    const size_t hub_waits = all->count - (all->leftover.source ? 0 : 1);
    for (size_t i = 0; i < all->count; i++)
        HQI_TRY(reserve(&all->members[i], &all->members[i] == hub ? hub_waits : 1, 1));
    hqi_orphans_note_barrier(all->device);
    /* For the queues that are spent or have left. */
    for (size_t i = 0; hqi_sanitizer_needs_help() && i < all->count; i++)
        hqi_timeline_omit_wait(&all->members[i].queue->timeline, (hqi_point){0});
    append_wait(hub, all->leftover);
    /* Latest first: queues tend to end in the order of their creation, so the hub wakes once. */
    for (size_t i = all->count; i-- > 0;) {
        member *m = &all->members[i];
        if (m->released)
            m->queue->failure_passed_on = true;
        if (m != hub && !m->spent)
            append_wait(hub, hqi_queue_tail(m->queue, HQI_NATIVE_PLAIN));
        m->arrival = m->queue->timeline.given;
    }
    all->hub = hub;
    const hqi_point passed = hqi_queue_tail(hub->queue, HQI_NATIVE_PLAIN);
    for (size_t i = 0; i < all->count; i++) {
        if (&all->members[i] != hub)
            append_wait(&all->members[i], passed);
    }
    return HQ_OK;
}

hq_status hq_device_barrier(hq_device *device) {
    HQI_REQUIRE(device);
    HQI_TRY(hqi_threads_ready());
    roster all;
    HQI_TRY(lock_all(device, HQI_FANOUT_BARRIER, (hqi_point){0}, &all));
    const hq_status status = append_barrier(&all);
    unlock_all(&all, status == HQ_OK);
    dismiss(&all);
    return status;
}

/* On success the caller dismisses `all`. `sync` is NULL for a record. */
static hq_status take_tails(hq_device *device, const hqi_sync *sync, roster *all) {
    const bool polls = sync && sync->timeout_ns == 0;
    const hqi_native_kind kind = sync ? hqi_sync_native_kind(sync) : HQI_NATIVE_PLAIN;
    hq_status status =
        lock_all(device, polls ? HQI_FANOUT_POLL : HQI_FANOUT_RECORD, (hqi_point){0}, all);
    if (status != HQ_OK)
        return polls && status == HQ_NOT_READY ? hqi_sync_timed_out(sync) : status;
    if (!sync)
        status = find_leftover(all);
    for (size_t i = 0; i < all->count && status == HQ_OK; i++)
        status = hqi_queue_reserve_tail(all->members[i].queue, kind);
    for (size_t i = 0; i < all->count && status == HQ_OK; i++)
        all->members[i].tail = hqi_point_retain(hqi_queue_tail(all->members[i].queue, kind));
    unlock_all(all, false);
    if (status != HQ_OK)
        dismiss(all);
    return status;
}

/* Makes an owned point of the tails and the leftover. */
static hq_status join_tails(const roster *all, hqi_point *point) {
    hqi_points inputs = {0};
    if (!hqi_points_reserve(&inputs, all->count + 1))
        return HQI_OUT_OF_MEMORY("a join");
    inputs.items[inputs.count++] = hqi_point_retain(all->leftover);
    for (size_t i = 0; i < all->count; i++) {
        if (!all->members[i].spent)
            inputs.items[inputs.count++] = hqi_point_retain(all->members[i].tail);
    }
    return hqi_join_create(&inputs, NULL, point);
}

hq_status hqi_device_join(hq_device *device, hqi_point *point) {
    roster all;
    HQI_TRY(take_tails(device, NULL, &all));
    const hq_status status = join_tails(&all, point);
    dismiss(&all);
    return status;
}

/* Waiting for one tail after another could take a sleep and a wake-up for each. On an accelerator
 * the thread asks the runtime itself, which it could not through a join. */
static hq_status await_together(const roster *all, hqi_sync *sync) {
    size_t pending = 0;
    for (size_t i = 0; i < all->count; i++)
        pending += !hqi_point_is_complete(all->members[i].tail);
    hqi_point join = {0};
    if (!all->device->is_cpu || pending < 2 || sync->timeout_ns == 0 ||
        join_tails(all, &join) != HQ_OK)
        return HQ_OK;
    const hq_status status = hqi_sync_point(sync, join);
    hqi_point_release(join);
    return status;
}

static hq_status await_tails(const roster *all, hqi_sync *sync) {
    for (size_t i = 0; i < all->count; i++) {
        if (hqi_point_needs_this_thread(all->members[i].tail))
            return hqi_sync_deadlock(sync, all->members[i].tail);
    }
    const uint64_t grace = all->grace_ns ? hqi_deadline(all->grace_ns) : 0;
    for (size_t i = 0, index = 0; i < all->count; i++) {
        if (grace && all->members[i].shared)
            hqi_await_any(&all->members[i].tail, 1, HQI_AWAIT_SLEEP, grace, &index);
        if (hqi_top_frame && sync->timeout_ns > 0)
            hqi_point_hurry(all->members[i].tail, HQI_HASTE_RUN_FIRST);
    }
    HQI_TRY(await_together(all, sync));
    for (size_t i = all->count; i-- > 0;)
        HQI_TRY(hqi_sync_point(sync, all->members[i].tail));
    for (size_t i = 0; i < all->count; i++)
        hqi_point_note_seen(all->members[i].tail);
    if (all->departed)
        hqi_host_saw(all->departed, hqi_running_strand());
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
    HQI_TRY(take_tails(device, sync, &all));
    const hq_status status = await_tails(&all, sync);
    dismiss(&all);
    return status;
}

hq_status hq_device_sync(hq_device *device, uint64_t timeout_ns) {
    HQI_REQUIRE(device);
    hqi_sync sync = {.call = __func__, .timeout_ns = timeout_ns};
    roster all;
    HQI_TRY(take_tails(device, &sync, &all));
    hq_status status = await_tails(&all, &sync);
    if (status == HQ_OK)
        status = hqi_device_unless_ruined(device, deliver_failure(&all));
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
