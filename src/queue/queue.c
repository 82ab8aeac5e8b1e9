#include "queue/queue.h"

#include "dev/health.h"
#include "diagnostics/skips.h"

/* Cold, so that its labels stay out of the stack frame of every step. */
__attribute__((cold, noinline)) static void note_skip(hq_queue *queue, const char *kind,
                                                      const char *name) {
    hqi_timeline *timeline = &queue->timeline;
    timeline->skip_noted = true;
    hqi_skips_note(hqi_timeline_label(timeline), hqi_work_label(kind, name),
                   timeline->span->failure);
}

hqi_failure *hqi_queue_cancellation(hq_queue *queue) {
    hqi_happens_after(&queue->timeline.cancelled_until);
    return hqi_timeline_failure(&queue->timeline, HQ_ERR_CANCELLED, 0, "work was skipped",
                                "the queue was cancelled");
}

void hqi_queue_fail_as_cancelled(hq_queue *queue) {
    hqi_failure *failure = queue->timeline.failed ? NULL : hqi_queue_cancellation(queue);
    hqi_timeline_fail(&queue->timeline, failure);
    hqi_failure_release(failure);
}

bool hqi_queue_skips_slowly(hq_queue *queue, const char *kind, const char *name) {
    hqi_timeline *timeline = &queue->timeline;
    if (hqi_exiting() && !timeline->failed)
        hqi_timeline_fail_with(timeline, HQ_ERR_CANCELLED, 0, "work was dropped",
                               "the process is exiting");
    if (queue->stream)
        hqi_timeline_fail(timeline, atomic_load(&queue->stream->fault));
    if (!timeline->failed && hqi_timeline_is_cancelled(timeline))
        hqi_queue_fail_as_cancelled(queue);
    if (timeline->failed && kind && !timeline->skip_noted)
        note_skip(queue, kind, name);
    return timeline->failed;
}

void hqi_queue_fail_slowly(hq_queue *queue, hq_status status, const char *what) {
    const int code = hq_last_error_code();
    hqi_timeline_fail_with(&queue->timeline, status, code, hqi_format("%s failed", what).text,
                           hq_last_error());
    hqi_device_suspect(queue->device, code);
}
