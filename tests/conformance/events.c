#include "conformance.h"

CONFORMS(an_event_without_a_recording_is_complete) {
    EXPECT(!hq_event_is_recorded(event));
    OK(hq_event_query(event));
    OK(hq_event_sync(event, 0));
    OK(hq_queue_wait_event(queue, event));
    OK(hq_device_wait_event(device, event));
    OK(hq_queue_query(queue));
    outcome seen = {0};
    OK(hq_event_on_complete(event, note_outcome, &seen));
    EVENTUALLY(seen.calls);
    OK(seen.status);
}

CONFORMS(a_recording_stands_for_the_work_so_far) {
    OK(hq_queue_submit(queue, do_nothing, NULL));
    OK(hq_event_record(event, queue));
    holdup held;
    hold(&held, queue, 0);
    OK(hq_event_record(later, queue));
    EXPECT(hq_event_is_recorded(later));
    OK(hq_event_sync(event, HQ_FOREVER));
    IS(hq_event_query(later), HQ_NOT_READY);
    FAILS(hq_event_sync(later, 0), HQ_ERR_TIMEOUT, "hq_event_sync");
    IS(hq_event_sync(later, MILLISECOND), HQ_ERR_TIMEOUT);
    OK(hq_event_record(event, queue));
    IS(hq_event_sync(event, MILLISECOND), HQ_ERR_TIMEOUT);
    let_go(&held);
    OK(hq_event_sync(later, HQ_FOREVER));
    EVENTUALLY(hq_event_query(event) == HQ_OK);
}

CONFORMS(an_event_binds_at_creation_or_at_its_first_record) {
    hq_queue *foreign = new_queue(foreign_device(), 0);
    hq_event *bound = NULL;
    OK(hq_event_create(foreign_device(), 0, &bound));
    EXPECT(hq_event_device(bound) == foreign_device());
    FAILS(hq_event_record(bound, queue), HQ_ERR_WRONG_DEVICE,
          "bound to cpu:63 but queue \"subject\"");
    FAILS(hq_event_record_device(bound, device), HQ_ERR_WRONG_DEVICE, "cpu:63");
    EXPECT(!hq_event_is_recorded(bound));

    hq_promise_complete(promise_on(event), 0);
    OK(hq_event_join(event, &bound, 1));
    EXPECT(hq_event_device(event) == NULL);
    OK(hq_event_record(event, queue));
    OK(hq_event_reset(event));
    EXPECT(hq_event_device(event) == device && !hq_event_is_recorded(event));
    IS(hq_event_record(event, foreign), HQ_ERR_WRONG_DEVICE);
    OK(hq_event_record_device(later, device));
    EXPECT(hq_event_device(later) == device);
    hq_event_release(bound);
    hq_queue_release(foreign);
}

CONFORMS(a_queue_waits_for_an_event) {
    holdup held;
    hold(&held, peer, 0);
    OK(hq_event_record(event, peer));
    OK(hq_queue_wait_event(queue, event));
    IS(hq_queue_query(queue), HQ_NOT_READY);
    errand behind;
    errand_start(&behind, queue, expect_gate_open, &held.gate);
    IS(hq_queue_sync(queue, MILLISECOND), HQ_ERR_TIMEOUT);
    let_go(&held);
    OK(errand_join(&behind));
    OK(hq_queue_sync(queue, HQ_FOREVER));
}

CONFORMS(a_wait_for_the_own_queue_changes_nothing) {
    holdup held;
    hold(&held, queue, 0);
    OK(hq_event_record(event, queue));
    OK(hq_queue_wait_event(queue, event));
    let_go(&held);
    OK(hq_queue_sync(queue, HQ_FOREVER));
}

CONFORMS(a_wait_keeps_its_recording_when_the_event_moves_to_a_complete_one) {
    holdup held;
    hold(&held, queue, 0);
    OK(hq_event_record(event, queue));
    OK(hq_queue_wait_event(peer, event));
    OK(hq_queue_submit(peer, expect_gate_open, &held.gate));
    OK(hq_event_join(later, &event, 1));
    outcome seen = {0};
    OK(hq_event_on_complete(event, note_outcome, &seen));

    hq_queue *idle = new_queue(device, 0);
    OK(hq_event_record(event, idle));
    OK(hq_event_sync(event, HQ_FOREVER));
    OK(hq_event_reset(event));
    hq_event_release(event);
    event = NULL;
    IS(hq_queue_sync(peer, MILLISECOND), HQ_ERR_TIMEOUT);
    IS(hq_event_query(later), HQ_NOT_READY);
    EXPECT(seen.calls == 0);
    let_go(&held);
    OK(hq_queue_sync(peer, HQ_FOREVER));
    EVENTUALLY(seen.calls);
    hq_queue_release(idle);
}

CONFORMS(a_wait_keeps_its_recording_when_the_event_moves_to_a_later_one) {
    hq_promise *first = hold_back(queue);
    OK(hq_event_record(event, queue));
    OK(hq_queue_wait_event(peer, event));
    hq_promise *second = hold_back(queue);
    OK(hq_event_record(event, queue));
    hq_promise_complete(first, 0);
    OK(hq_queue_sync(peer, HQ_FOREVER));
    IS(hq_event_query(event), HQ_NOT_READY);
    hq_promise_complete(second, 0);
}

static int sync_event(void *awaited) {
    return hq_event_sync(awaited, HQ_FOREVER);
}

CONFORMS(a_sync_keeps_its_recording_and_blocks_no_other_call) {
    hq_event *const both[] = {event, later};
    for (size_t i = 0; i < COUNT(both); i++) {
        hq_queue *waiter = new_queue(foreign_device(), 0);
        hq_promise *first = hold_back(queue);
        OK(hq_event_record(both[i], queue));
        OK(hq_queue_submit(waiter, sync_event, both[i]));
        EVENTUALLY(strstr(report_text(), "has run a task") && strstr(report_text(), "holds 2"));

        hq_promise *second = hold_back(queue);
        OK(hq_event_record(both[i], queue));
        OK(hq_queue_wait_event(peer, both[i]));
        OK(hq_device_barrier(device));
        IS(hq_event_query(both[i]), HQ_NOT_READY);
        hq_promise_complete(first, 0);
        OK(hq_queue_sync(waiter, HQ_FOREVER));
        hq_promise_complete(second, 0);
        OK(hq_device_sync(device, HQ_FOREVER));
        hq_queue_release(waiter);
    }
}

CONFORMS(record_once_keeps_the_first_recording) {
    OK(hq_event_record_once(event, queue));
    hq_promise *promise = hold_back(queue);
    OK(hq_event_record_once(event, queue));
    OK(hq_event_sync(event, HQ_FOREVER));
    OK(hq_event_reset(event));
    OK(hq_event_record_once(event, queue));
    IS(hq_event_query(event), HQ_NOT_READY);
    hq_promise_complete(promise, 0);
}

CONFORMS(many_queues_wait_for_one_event) {
    hq_promise *promise = hold_back(queue);
    OK(hq_event_record(event, queue));
    atomic_int runs = 0;
    for (int i = 0; i < 50; i++) {
        hq_queue *waiter = new_queue(device, 0);
        OK(hq_queue_wait_event(waiter, event));
        OK(hq_queue_submit(waiter, count_up, &runs));
        hq_queue_release(waiter);
    }
    IS(hq_device_sync(device, MILLISECOND), HQ_ERR_TIMEOUT);
    EXPECT(runs == 0);
    hq_promise_complete(promise, 0);
    OK(hq_device_sync(device, HQ_FOREVER));
    EXPECT(runs == 50);
}

CONFORMS(sync_any_returns_the_event_that_is_complete) {
    enum { EVENTS = 20 };
    hq_event *events[EVENTS];
    hq_promise *promises[EVENTS];
    for (size_t i = 0; i < EVENTS; i++) {
        events[i] = new_event(i == 1 ? HQ_EVENT_BLOCKING_SYNC : HQ_EVENT_BUSY_WAIT);
        promises[i] = promise_on(events[i]);
    }
    OK(hq_queue_wait_event(queue, events[7]));
    OK(hq_event_record(events[7], queue));
    size_t index = 0;
    IS(hq_event_sync_any(events, EVENTS, MILLISECOND, &index), HQ_ERR_TIMEOUT);
    EXPECT(index == EVENTS);
    IS(hq_event_sync_any(events + 2, 3, MILLISECOND, &index), HQ_ERR_TIMEOUT);
    hq_promise_complete(promises[7], 0);
    OK(hq_event_sync_any(events, EVENTS, HQ_FOREVER, &index));
    EXPECT(index == 7);
    hq_promise_complete(promises[12], 5);
    IS(hq_event_sync_any(events + 8, EVENTS - 8, HQ_FOREVER, &index), HQ_ERR_TASK);
    EXPECT(index == 4 && hq_last_error_code() == 5);
    for (size_t i = 0; i < EVENTS; i++) {
        hq_promise_complete(i == 7 || i == 12 ? NULL : promises[i], 0);
        hq_event_release(events[i]);
    }
}

CONFORMS(a_join_waits_for_all_inputs_even_after_one_has_failed) {
    hq_promise *first = hold_back(queue);
    hq_promise *second = hold_back(peer);
    OK(hq_event_record(event, queue));
    OK(hq_event_record(later, peer));
    OK(hq_event_join(later, (hq_event *[]){event, later}, 2));
    hq_promise_complete(first, 9);
    IS(hq_event_sync(event, HQ_FOREVER), HQ_ERR_TASK);
    IS(hq_event_sync(later, MILLISECOND), HQ_ERR_TIMEOUT);
    hq_promise_complete(second, 0);
    FAILS(hq_event_sync(later, HQ_FOREVER), HQ_ERR_TASK, "promise");
    EXPECT(hq_last_error_code() == 9);

    OK(hq_event_join(later, NULL, 0));
    EXPECT(hq_event_is_recorded(later));
    OK(hq_event_query(later));
}

static void block_in_callback(void *arg, hq_status status) {
    OK(status);
    EXPECT(hq_queue_current() == NULL);
    hq_queue_set_current(queue);
    OK(hq_queue_submit(queue, do_nothing, NULL));
    OK(hq_device_sync(device, HQ_FOREVER));
    IS(hq_shutdown(0), HQ_ERR_DEADLOCK);
    stand_at_gate(arg);
}

CONFORMS(a_callback_may_block_and_holds_no_queue_back) {
    static gate callback;
    OK(hq_queue_submit(queue, do_nothing, NULL));
    OK(hq_event_record(event, queue));
    OK(hq_event_on_complete(event, block_in_callback, &callback));
    EVENTUALLY(callback.entered);
    OK(hq_queue_submit(queue, do_nothing, NULL));
    OK(hq_queue_sync(queue, HQ_FOREVER));
    callback.open = true;
}

CONFORMS(each_callback_runs_once_on_another_thread) {
    static outcome seen[300];
    for (size_t i = 0; i < COUNT(seen); i++) {
        if (i % 3 == 0)
            OK(hq_queue_submit(queue, do_nothing, NULL));
        OK(hq_event_record(event, queue));
        if (i % 7 == 0)
            OK(hq_event_sync(event, HQ_FOREVER));
        OK(hq_event_on_complete(event, note_outcome, &seen[i]));
    }
    OK(hq_shutdown(HQ_FOREVER));
    const uv_thread_t self = uv_thread_self();
    for (size_t i = 0; i < COUNT(seen); i++)
        EXPECT(seen[i].calls == 1 && seen[i].status == HQ_OK &&
               !uv_thread_equal(&self, &seen[i].thread));
}

static void use_shared_event(void *arg) {
    hq_queue *own = new_queue(device, 0);
    for (int i = 0; i < 300; i++) {
        OK(hq_queue_submit(own, count_up, arg));
        OK(hq_event_record(later, i % 2 ? own : queue));
        OK(hq_queue_wait_event(i % 3 ? own : queue, later));
        OK(i % 5 ? hq_event_sync(later, HQ_FOREVER) : hq_event_reset(later));
    }
    hq_queue_release(own);
}

CONFORMS(threads_can_share_an_event) {
    atomic_int runs = 0;
    run_threads(4, use_shared_event, &runs);
    OK(hq_device_sync(device, HQ_FOREVER));
    EXPECT(runs == 4 * 300);
}

TEST_EACH(a_record_on_an_idle_blocking_queue_is_complete_on_return, 3) {
    static const unsigned flags[] = {HQ_EVENT_BUSY_WAIT, HQ_EVENT_BLOCKING_SYNC, HQ_EVENT_TIMING};
    make_queue(true);
    hq_event *own = new_event(flags[variant]);
    for (int round = 0; round < 20; round++) {
        OK(hq_event_record(own, queue));
        OK(hq_event_query(own));
        if (round % 2)
            OK(hq_queue_submit(queue, do_nothing, NULL));
    }
    hq_promise *promise = hold_back(queue);
    OK(hq_event_record(own, queue));
    IS(hq_event_query(own), HQ_NOT_READY);
    hq_promise_complete(promise, 0);
    hq_event_release(own);
}
