#include "queue/shared.h"

#include <stdlib.h>

#define GRACE_IF_IDLE_NS (100 * HQI_MILLISECOND)
#define GRACE_IF_UNKNOWN_NS HQI_MILLISECOND

/* A queue at one moment. */
typedef struct {
    hq_queue *shared;     /* NULL if it is not */
    hqi_point given;      /* owned; keeps the queue's memory alive */
    hqi_point known_tail; /* owned */
    bool has_handle;      /* otherwise the queue may be released, and its stream go, at any time */
} glimpse;

typedef hq_status stream_question(hq_queue *queue);

void hqi_shared_count(hq_queue *queue) {
    atomic_store(&queue->stream->shared, true);
    atomic_fetch_add(&queue->device->shared_queues, 1);
}

void hqi_shared_release(hq_queue *queue) {
    hq_device *device = queue->device;
    if (!atomic_load(&queue->shared) || hqi_backend_is_inherited(device->backend))
        return;
    uv_mutex_lock(&device->vetting);
    if (!queue->releasing)
        atomic_fetch_sub(&device->shared_queues, 1);
    queue->releasing = true;
    atomic_store(&queue->unmarkable, hqi_stream_check(queue->stream) != HQ_OK);
    uv_mutex_unlock(&device->vetting);
}

hq_status hqi_shared_check(hq_queue *queue) {
    const hq_status status = atomic_load(&queue->shared) ? hqi_stream_check(queue->stream) : HQ_OK;
    if (status != HQ_OK)
        return hq_backend_fail(status, hq_last_error_code(), "%s: %s",
                               hqi_timeline_label(&queue->timeline).text, hq_last_error());
    return HQ_OK;
}

/* Only the question runs under `vetting`. Polling or dropping a point may destroy a failure's
 * object, and that may release a shared queue. */
static hq_status ask_unless_released(hq_queue *queue, stream_question *question) {
    uv_mutex_lock(&queue->device->vetting);
    const hq_status status = queue->releasing ? HQ_OK : question(queue);
    uv_mutex_unlock(&queue->device->vetting);
    return status;
}

hq_status hqi_shared_check_unless_released(hq_queue *queue) {
    return atomic_load(&queue->shared) ? ask_unless_released(queue, hqi_shared_check) : HQ_OK;
}

hq_status hqi_shared_refuse_to_stay(hq_queue *queue) {
    return HQI_ERROR(HQ_ERR_DEADLOCK,
                     "the shared %s can hold nothing back, and the call would wait for ever: this "
                     "thread has to return from its task, or run the loop that has one, first",
                     hqi_timeline_label(&queue->timeline).text);
}

static hq_status check_stay(hq_queue *queue, hqi_point awaited) {
    if (hqi_timeline_needs_this_thread(&queue->timeline, UINT64_MAX) ||
        hqi_point_needs_this_thread(awaited))
        return hqi_shared_refuse_to_stay(queue);
    return HQ_OK;
}

hq_status hqi_shared_admit(hq_queue *queue, hqi_point awaited) {
    if (!atomic_load(&queue->shared))
        return HQ_OK;
    HQI_TRY(check_stay(queue, awaited));
    return hqi_shared_check(queue);
}

static glimpse take_glimpse(hq_queue *queue, bool shared) {
    hqi_lock_take(&queue->timeline.lock);
    const glimpse taken = {shared ? queue : NULL,
                           hqi_point_retain(hqi_timeline_now(&queue->timeline)),
                           hqi_point_retain(hqi_queue_known_tail(queue)), false};
    hqi_lock_give(&queue->timeline.lock);
    return taken;
}

static void drop_glimpse(const glimpse *taken) {
    hqi_point_release(taken->known_tail);
    hqi_point_release(taken->given);
}

static hq_status ask_stream(const glimpse *taken, stream_question *question) {
    return taken->has_handle ? question(taken->shared)
                             : ask_unless_released(taken->shared, question);
}

static hq_status check_idle(hq_queue *queue) {
    hq_status status = HQ_OK;
    HQI_CALL(status, queue->device, stream_query, &queue->stream->site);
    return status == HQ_NOT_READY ? status : HQ_OK; /* the record will find any fault */
}

static hq_status probe(const glimpse *taken, uint64_t *grace_ns) {
    if (!hqi_point_is_complete(taken->given))
        return HQ_NOT_READY;
    HQI_TRY(ask_stream(taken, hqi_shared_check));
    if (!hqi_point_poll(taken->known_tail))
        return HQ_NOT_READY;
    const bool can_ask = taken->shared->device->backend->table.stream_query != NULL;
    *grace_ns = can_ask ? GRACE_IF_IDLE_NS : GRACE_IF_UNKNOWN_NS;
    return can_ask ? ask_stream(taken, check_idle) : HQ_OK;
}

hq_status hqi_shared_probe(hq_queue *queue, uint64_t *grace_ns) {
    if (!atomic_load(&queue->shared))
        return HQ_OK;
    glimpse taken = take_glimpse(queue, true);
    taken.has_handle = true;
    const hq_status status = probe(&taken, grace_ns);
    drop_glimpse(&taken);
    return status;
}

/* Under `vetting`. NULL without memory. */
static glimpse *glimpse_all(hq_device *device, size_t *count) {
    hqi_lock_take(&device->queues_lock);
    glimpse *all = malloc((device->queue_count + 1) * sizeof *all);
    for (hqi_link *link = device->queues.first; all && link; link = link->next) {
        hq_queue *queue = HQI_OWNER(link, hq_queue, timeline.link);
        all[(*count)++] = take_glimpse(queue, atomic_load(&queue->shared) && !queue->releasing);
    }
    hqi_lock_give(&device->queues_lock);
    return all;
}

static hq_status vet_all(const glimpse *all, size_t count, hqi_fanout_kind kind, hqi_point awaited,
                         uint64_t *grace_ns) {
    bool any_needs_this_thread = false;
    for (size_t i = 0; i < count && kind != HQI_FANOUT_WAIT; i++)
        any_needs_this_thread |= hqi_point_needs_this_thread(all[i].given);
    for (size_t i = 0; i < count; i++) {
        if (!all[i].shared)
            continue;
        if (kind == HQI_FANOUT_BARRIER && any_needs_this_thread)
            return hqi_shared_refuse_to_stay(all[i].shared);
        if (kind == HQI_FANOUT_BARRIER || kind == HQI_FANOUT_WAIT)
            HQI_TRY(check_stay(all[i].shared, awaited));
        if (kind == HQI_FANOUT_POLL && !any_needs_this_thread) /* which the sync reports */
            HQI_TRY(probe(&all[i], grace_ns));
        else
            HQI_TRY(hqi_shared_check_unless_released(all[i].shared));
    }
    return HQ_OK;
}

hq_status hqi_shared_vet_device(hq_device *device, hqi_fanout_kind kind, hqi_point awaited,
                                uint64_t *grace_ns) {
    if (atomic_load(&device->shared_queues) == 0)
        return HQ_OK;
    size_t count = 0;
    uv_mutex_lock(&device->vetting);
    glimpse *all = glimpse_all(device, &count);
    uv_mutex_unlock(&device->vetting);
    const hq_status status = all ? vet_all(all, count, kind, awaited, grace_ns)
                                 : HQI_OUT_OF_MEMORY("a list of the device's queues");
    for (size_t i = 0; i < count; i++)
        drop_glimpse(&all[i]);
    free(all);
    return status;
}
