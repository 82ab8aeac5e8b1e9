/* The failure of a queue that was released, and has ended, before anyone asked. */
#include "conformance.h"

/* Watches through the report, which unlike a sync or a query does not return the failure. */
static void leave_a_failure_behind(void) {
    hq_queue *failing = new_queue(device, 0);
    OK(hq_queue_set_name(failing, "orphan"));
    OK(hq_queue_submit(failing, fail_with_42, NULL));
    hq_queue_release(failing);
    EVENTUALLY(strstr(report_text(), "hq: 0 busy queues"));
}

static void expect_barrier_harmless(void) {
    OK(hq_device_barrier(device));
    OK(hq_queue_submit(peer, do_nothing, NULL));
    OK(hq_queue_sync(peer, HQ_FOREVER));
}

CONFORMS(a_barrier_carries_a_failure_that_no_call_has_returned) {
    leave_a_failure_behind();
    OK(hq_device_barrier(device));
    IS(hq_queue_submit(queue, must_not_run, NULL), accepted(HQ_ERR_TASK));
    FAILS(hq_queue_sync(queue, HQ_FOREVER), HQ_ERR_TASK, "orphan");
    FAILS(hq_queue_sync(peer, HQ_FOREVER), HQ_ERR_TASK, "orphan");
}

TEST(a_device_record_carries_a_failure_that_no_call_has_returned) {
    leave_a_failure_behind();
    OK(hq_event_record_device(later, device));
    FAILS(hq_event_sync(later, HQ_FOREVER), HQ_ERR_TASK, "orphan");
    OK(hq_queue_sync(peer, HQ_FOREVER));
}

TEST(only_one_barrier_carries_a_released_queues_failure) {
    leave_a_failure_behind();
    OK(hq_device_barrier(device));
    OK(hq_queue_recover(peer));
    expect_barrier_harmless();
}

TEST(a_barrier_leaves_out_a_failure_that_was_returned) {
    leave_a_failure_behind();
    FAILS(hq_device_sync(device, HQ_FOREVER), HQ_ERR_TASK, "orphan");
    expect_barrier_harmless();
}
