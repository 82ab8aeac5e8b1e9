#include "inject.h"
#include "load.h"

TEST_EACH(a_thread_that_cannot_be_started_is_reported_and_tried_again, 2) {
    enum { TASKS = 8 };
    setenv("HQ_THREADS", "1", 1);
    hq_device *device = open_device("cpu");
    hq_event *go = new_event(0);
    hq_promise *promise = promise_on(go);
    hall all = {0};
    run_on_own_queues(device, 0, doze_in_hall, &all, 1);
    EVENTUALLY(all.census.inside == 1);
    for (int i = 1; i < TASKS; i++) {
        hq_queue *queue = new_queue(device, variant ? HQ_QUEUE_IO : 0);
        OK(hq_queue_wait_event(queue, go));
        OK(hq_queue_submit(queue, doze_in_hall, &all));
        hq_queue_release(queue);
    }
    EXPECT(!strstr(report_text(), "cannot start a thread"));
    refuse_threads(true);
    hq_promise_complete(promise, 0);
    EVENTUALLY(strstr(report_text(), "cannot start a thread"));
    refuse_threads(false);
    EVENTUALLY(all.census.inside == TASKS);
    all.open = true;
    OK(hq_device_sync(device, HQ_FOREVER));
    hq_event_release(go);
}

typedef struct {
    hq_event *go;
    size_t count; /* of the events that it syncs */
} parent;

static int sync_beside_a_child(void *arg) {
    const parent *self = arg;
    refuse_threads(true);
    hq_queue *child = new_queue(open_device("cpu"), 0);
    OK(hq_queue_submit(child, do_nothing, NULL));
    hq_event *events[] = {self->go, recorded_on(child)};
    OK(hq_event_sync_any(events, self->count, HQ_FOREVER, NULL));
    hq_event_release(events[1]);
    hq_queue_release(child);
    return 0;
}

/* The only seat has been set aside for the child, whose thread cannot be started. */
TEST_EACH(a_task_whose_sync_has_ended_needs_no_new_thread_to_go_on, 4) {
    setenv("HQ_THREADS", "1", 1);
    hq_device *device = open_device("cpu");
    parent task = {new_event(0), variant % 2 ? 2 : 1};
    hq_promise *promise = promise_on(task.go);
    run_on_own_queues(device, variant / 2 ? HQ_QUEUE_COMPUTE : 0, sync_beside_a_child, &task, 1);
    EVENTUALLY(strstr(report_text(), "cannot start a thread"));
    hq_promise_complete(promise, 0);
    OK(hq_device_sync(device, HQ_FOREVER));
    refuse_threads(false);
    hq_event_release(task.go);
}
