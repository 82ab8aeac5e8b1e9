/* How deep a queue is. */
#include "queue/append.h"

/* Under the writers' lock. The count up to which all has ended. */
static uint64_t known_to_have_ended(const hq_queue *queue) {
    const uint64_t done = hqi_progress_done(&queue->timeline.progress);
    const hqi_stream *stream = queue->stream;
    if (!stream)
        return done;
    const uint64_t completed = hqi_progress_done(&stream->completed);
    if (atomic_load(&stream->last_work) <= completed)
        return done;
    const uint64_t before_work = atomic_load(&stream->first_work) - 1;
    return completed > before_work ? completed : before_work;
}

/* Under the writers' lock. Device work ends unseen unless a mark follows it. One at a time is
 * enough for the next call to learn more, and keeps a flood of calls from adding a mark each. */
static void follow_with_mark(hq_queue *queue) {
    if (queue->dirty && !atomic_load(&queue->shared) &&
        (!queue->last_mark || hqi_point_is_complete(hqi_mark_point(queue->last_mark))) &&
        queue->stream->site.max_events > 0 &&
        hqi_queue_reserve_tail(queue, HQI_NATIVE_PLAIN) == HQ_OK)
        hqi_queue_tail(queue, HQI_NATIVE_PLAIN);
}

static void poll_last_mark(hq_queue *queue) {
    hqi_lock_take(&queue->timeline.lock);
    const hqi_point tail = hqi_point_retain(hqi_queue_known_tail(queue));
    hqi_lock_give(&queue->timeline.lock);
    hqi_point_poll(tail);
    hqi_point_release(tail);
}

uint64_t hq_queue_pending(hq_queue *queue) {
    if (!queue || hqi_device_check_process(queue->device) != HQ_OK)
        return 0;
    const bool asks = queue->stream && hqi_threads_ready() == HQ_OK;
    if (asks)
        poll_last_mark(queue);
    hqi_lock_take(&queue->timeline.lock);
    const uint64_t ended = known_to_have_ended(queue);
    const bool has_own_mark = queue->last_mark && queue->last_mark->position.count > ended;
    const uint64_t pending = queue->timeline.given - ended - has_own_mark;
    if (asks && pending > 0)
        follow_with_mark(queue);
    hqi_queue_unlock_and_drive(queue);
    return pending;
}
