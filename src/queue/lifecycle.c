/* A queue's life: it joins its device, is released, ends its work and leaves. */
#include "queue/append.h"
#include "queue/orphans.h"
#include "queue/team.h"
#include "trace/trace.h"

#include <hq/native.h>

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

enum {
    TASK_KINDS = HQ_QUEUE_COMPUTE | HQ_QUEUE_IO,
    QUEUE_FLAGS = HQ_QUEUE_BLOCKING | HQ_QUEUE_HIGH_PRIORITY | HQ_QUEUE_NEVER_BLOCK | TASK_KINDS
};

static void release_stream(hq_queue *queue) {
    if (!queue->stream)
        return;
    hqi_queue_drop_marks(queue);
    hqi_points_clear(&queue->stream->waits);
    hqi_stream_release(queue->stream);
}

/* All work has ended. */
static void leave_device(hq_queue *queue) {
    hqi_source *span = hqi_source_retain(queue->timeline.given_span);
    if (queue->timeline.strand)
        hqi_strand_depart(queue->timeline.strand, &queue->device->departed);
    hqi_queue_leave_device(queue, hqi_point_failure(hqi_queue_known_tail(queue)));
    hqi_timeline_end_checking(&queue->timeline);
    release_stream(queue);
    hqi_source_release(span);
}

static void leave_later(hqi_follow_up *follow_up, hqi_wakeups *wakeups) {
    (void)wakeups;
    leave_device(HQI_OWNER(follow_up, hq_queue, timeline.follow_up));
}

static void device_work_ended(hqi_waiter *waiter, hqi_wakeups *wakeups) {
    hq_queue *queue = HQI_OWNER(waiter, hq_queue, timeline.waiter);
    queue->timeline.follow_up.run = leave_later;
    hqi_wakeups_follow(wakeups, &queue->timeline.follow_up);
}

static void retire(hqi_timeline *timeline) {
    hq_queue *queue = hqi_queue_of(timeline);
    const hqi_point tail = hqi_queue_known_tail(queue);
    if (hqi_point_is_complete(tail)) {
        leave_device(queue);
        return;
    }
    hqi_wakeups wakeups = {0};
    timeline->waiter.fire = device_work_ended;
    hqi_point_watch(tail, &timeline->waiter, &wakeups);
    hqi_wakeups_flush(&wakeups);
}

static void releasing(hqi_timeline *timeline) {
    if (timeline->traits.has_stream)
        hqi_shared_release(hqi_queue_of(timeline));
}

static bool finish(hqi_timeline *timeline) {
    return hqi_queue_close(hqi_queue_of(timeline));
}

static void destroy(hqi_timeline *timeline) {
    hq_queue *queue = hqi_queue_of(timeline);
    hqi_team_release(atomic_load(&queue->team));
    free(queue->awaited);
    free(queue->allocation);
}

static hqi_point known_tail(const hqi_timeline *timeline) {
    return hqi_queue_known_tail(HQI_OWNER(timeline, const hq_queue, timeline));
}

static void trace_name(const hq_queue *queue, const char *name) {
    hqi_trace_add((hqi_trace_entry){HQI_TRACE_TRACK, queue->timeline.track, queue->device->trace_id,
                                    uv_hrtime(), 0},
                  name);
}

/* Under queues_lock. */
static void start_tracing(hq_queue *queue) {
    hq_device *device = queue->device;
    if (!device->trace_id) {
        device->trace_id = (uint32_t)hqi_trace_new_id();
        hqi_trace_add((hqi_trace_entry){.kind = HQI_TRACE_PROCESS, .track = device->trace_id},
                      device->name);
    }
    queue->timeline.track = (uint32_t)hqi_trace_new_id();
    trace_name(queue, hqi_format("%s/q%" PRIu64, device->name, queue->timeline.serial).text);
}

static void join_device(hq_queue *queue) {
    hq_device *device = queue->device;
    hqi_lock_take(&device->queues_lock);
    queue->timeline.default_prefix = device->name;
    queue->timeline.serial = device->queues_created++;
    if (hqi_tracing())
        start_tracing(queue);
    if (hqi_checking())
        queue->timeline.strand = hqi_strand_create(hqi_timeline_label(&queue->timeline));
    hqi_list_append(&device->queues, &queue->timeline.link);
    device->queue_count++;
    hqi_lock_give(&device->queues_lock);
}

static hq_status create(hq_device *device, unsigned flags, hqi_stream_origin origin, void *wrapped,
                        hq_queue **out) {
    static const hqi_timeline_type type = {releasing, finish, retire, destroy, known_tail};
    if ((flags & TASK_KINDS) == TASK_KINDS)
        return HQI_ERROR(HQ_ERR_INVALID,
                         "a queue cannot have both HQ_QUEUE_COMPUTE and HQ_QUEUE_IO: "
                         "its tasks run either on workers or beside them");
    if ((flags & HQ_QUEUE_BLOCKING) && (flags & HQ_QUEUE_NEVER_BLOCK))
        return HQI_ERROR(HQ_ERR_INVALID,
                         "a queue cannot have both HQ_QUEUE_BLOCKING and HQ_QUEUE_NEVER_BLOCK");
    HQI_TRY(hqi_check_process());
    /* Aligned by hand: aligned_alloc is several times slower. */
    char *allocation = malloc(sizeof(hq_queue) + HQI_CACHE_LINE);
    if (!allocation)
        return HQI_OUT_OF_MEMORY("a queue");
    hq_queue *queue = (hq_queue *)hqi_align(allocation, HQI_CACHE_LINE);
    /* All but the room for operations, most of which a short-lived queue never touches. */
    memset(queue, 0, offsetof(hq_queue, timeline.store.built_in));
    memset(&queue->timeline + 1, 0, sizeof *queue - sizeof queue->timeline);
    queue->allocation = allocation;
    queue->device = device;
    queue->blocking = flags & HQ_QUEUE_BLOCKING;
    queue->never_blocks = flags & HQ_QUEUE_NEVER_BLOCK;
    atomic_init(&queue->shared, origin == HQI_STREAM_WRAPPED);
    const bool lingers = device->is_cpu && !queue->blocking;
    queue->plain = lingers && !hqi_checking();
    const hqi_timeline_traits traits = {.home =
                                            flags & HQ_QUEUE_IO ? HQI_VENUE_IO : HQI_VENUE_WORKERS,
                                        .keeps_seat = flags & HQ_QUEUE_COMPUTE,
                                        .has_stream = !device->is_cpu,
                                        .lingers = lingers};
    hqi_timeline_init(&queue->timeline, &type, traits, hqi_timeline_run_job,
                      flags & HQ_QUEUE_HIGH_PRIORITY);

    hq_status status = HQ_OK;
    if (!device->is_cpu)
        status = hqi_stream_create(device, origin, wrapped, &queue->stream);
    if (queue->stream)
        status = hqi_queue_reserve_marks(queue, 0);
    if (status != HQ_OK) {
        release_stream(queue);
        free(allocation);
        return status;
    }
    if (origin == HQI_STREAM_WRAPPED)
        hqi_shared_count(queue);
    join_device(queue);
    *out = queue;
    return HQ_OK;
}

hq_status hq_queue_create(hq_device *device, unsigned flags, hq_queue **out) {
    HQI_REQUIRE_OUT(out);
    HQI_REQUIRE(device);
    HQI_REQUIRE_FLAGS(flags, QUEUE_FLAGS);
    const bool urgent = flags & HQ_QUEUE_HIGH_PRIORITY;
    return create(device, flags, urgent ? HQI_STREAM_URGENT : HQI_STREAM_NORMAL, NULL, out);
}

hq_status hq_queue_wrap(hq_device *device, void *stream, unsigned flags, hq_queue **out) {
    HQI_REQUIRE_OUT(out);
    HQI_REQUIRE(device);
    HQI_REQUIRE_FLAGS(flags, QUEUE_FLAGS);
    HQI_TRY(hqi_device_require_native(device, "stream"));
    return create(device, flags, HQI_STREAM_WRAPPED, stream, out);
}

hq_queue *hq_queue_retain(hq_queue *queue) {
    if (queue)
        atomic_fetch_add(&queue->timeline.handles, 1);
    return queue;
}

void hq_queue_release(hq_queue *queue) {
    if (queue && !hqi_forked())
        hqi_timeline_release(&queue->timeline);
}

hq_device *hq_queue_device(const hq_queue *queue) {
    return queue ? queue->device : NULL;
}

hq_status hq_queue_set_name(hq_queue *queue, const char *name) {
    HQI_REQUIRE(queue);
    HQI_REQUIRE(name);
    HQI_TRY(hqi_check_process());
    char *copy = strdup(name);
    if (!copy)
        return HQI_OUT_OF_MEMORY("a queue's name");
    hqi_timeline_rename(&queue->timeline, copy);
    if (hqi_tracing())
        trace_name(queue, name);
    return HQ_OK;
}
