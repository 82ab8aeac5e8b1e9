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
