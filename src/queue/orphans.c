#include "queue/orphans.h"

enum { MAX_ORPHANS = 1024 };

static void drop_last_reference(hq_queue *queue) {
    hqi_failure_release(queue->orphaned);
    hqi_source_release(queue->timeline.given_span);
}

/* Under queues_lock. */
static hq_queue *pop_orphan(hq_device *device) {
    hqi_link *link = hqi_list_pop(&device->orphans);
    if (!link)
        return NULL;
    device->orphan_count--;
    return HQI_OWNER(link, hq_queue, timeline.link);
}

static hq_queue *take_orphan(hq_device *device) {
    hqi_lock_take(&device->queues_lock);
    hq_queue *orphan = pop_orphan(device);
    hqi_lock_give(&device->queues_lock);
    return orphan;
}

hq_status hqi_orphans_deliver(hq_device *device) {
    hq_status status = HQ_OK;
    for (hq_queue *orphan; status == HQ_OK && (orphan = take_orphan(device));) {
        if (hqi_failure_claim(orphan->orphaned)) {
            hqi_happens_after(&device->queues); /* it may have come and gone during the sync */
            status = hqi_failure_deliver(orphan->orphaned);
        }
        drop_last_reference(orphan);
    }
    return status;
}

hqi_failure *hqi_orphans_unpassed(const hq_device *device) {
    HQI_LIST_EACH (link, &device->orphans) {
        const hq_queue *orphan = HQI_OWNER(link, hq_queue, timeline.link);
        if (hqi_orphan_is_unpassed(orphan, orphan->orphaned))
            return orphan->orphaned;
    }
    return NULL;
}

void hqi_orphans_note_barrier(hq_device *device) {
    HQI_LIST_EACH (link, &device->orphans)
        HQI_OWNER(link, hq_queue, timeline.link)->failure_passed_on = true;
}

void hqi_orphans_clear(hq_device *device) {
    for (hq_queue *orphan; (orphan = take_orphan(device));)
        drop_last_reference(orphan);
}

/* The failure moves to the orphans in the same step as the queue leaves the list, so that a device
 * sync finds it in one or the other. */
void hqi_queue_leave_device(hq_queue *queue, hqi_failure *failure) {
    hq_device *device = queue->device;
    hq_queue *dropped = queue;
    hqi_happens_before(&device->queues);
    hqi_lock_take(&device->queues_lock);
    hqi_list_remove(&device->queues, &queue->timeline.link);
    device->queue_count--;
    if (failure && !atomic_load(&failure->delivered)) {
        queue->orphaned = hqi_failure_retain(failure);
        hqi_list_append(&device->orphans, &queue->timeline.link);
        dropped = ++device->orphan_count > MAX_ORPHANS ? pop_orphan(device) : NULL;
    }
    hqi_lock_give(&device->queues_lock);
    if (dropped)
        drop_last_reference(dropped);
}
