#include "conformance.h"

/* Only bounds that hold on any machine: the task takes this long at least, and everything together
 * no longer than the test's own clock says. */
enum { TASK_MS = 20 };

static int take_time(void *arg) {
    (void)arg;
    uv_sleep(TASK_MS);
    return 0;
}

static void expect_plausible(double milliseconds, uint64_t started_ns) {
    EXPECT(milliseconds >= TASK_MS * 0.9);
    EXPECT(milliseconds <= (double)(uv_hrtime() - started_ns) / 1e6 * 1.1);
}

CONFORMS(timing_events_measure_the_work_between_them) {
    hq_event *start = new_event(HQ_EVENT_TIMING);
    hq_event *stop = new_event(HQ_EVENT_TIMING | HQ_EVENT_BLOCKING_SYNC);
    const uint64_t started_ns = uv_hrtime();
    OK(hq_event_record(start, queue));
    OK(hq_queue_submit(queue, take_time, NULL));
    OK(hq_event_record(stop, queue));
    OK(hq_event_sync(stop, HQ_FOREVER));
    double forwards = 0;
    OK(hq_event_elapsed(start, stop, &forwards));
    expect_plausible(forwards, started_ns);
    double same = 1;
    OK(hq_event_elapsed(stop, stop, &same));
    EXPECT(same == 0);
    hq_event_release(stop);
    hq_event_release(start);
}

enum { WORK_BYTES = 4 << 20, LONG_ENOUGH_MS = 200, ATTEMPTS = 10 };

/* Gives the time of `count` fills or copies by the events, and in `host_ms` by the test's clock. */
static double time_device_work(bool copies, size_t count, double *host_ms) {
    hq_event *start = new_event(HQ_EVENT_TIMING);
    hq_event *stop = new_event(HQ_EVENT_TIMING | HQ_EVENT_BLOCKING_SYNC);
    hq_buffer *from = new_buffer(device, WORK_BYTES, HQ_BUFFER_DEVICE);
    hq_buffer *to = new_buffer(device, WORK_BYTES, HQ_BUFFER_DEVICE);
    OK(hq_queue_fill(queue, from, 0, 1, WORK_BYTES));
    OK(hq_queue_sync(queue, HQ_FOREVER));
    const uint64_t started_ns = uv_hrtime();
    OK(hq_event_record(start, queue));
    for (size_t i = 0; i < count; i++)
        OK(copies ? hq_queue_copy(queue, to, 0, from, 0, WORK_BYTES)
                  : hq_queue_fill(queue, to, 0, (uint8_t)i, WORK_BYTES));
    OK(hq_event_record(stop, queue));
    OK(hq_event_sync(stop, HQ_FOREVER));
    double milliseconds = 0;
    OK(hq_event_elapsed(start, stop, &milliseconds));
    *host_ms = (double)(uv_hrtime() - started_ns) / 1e6;
    hq_buffer_release(to);
    hq_buffer_release(from);
    hq_event_release(stop);
    hq_event_release(start);
    return milliseconds;
}

/* No speed is assumed: the work doubles until it fills most of the host's time. A stall outside
 * the two records spoils a round, so only many long rounds that all fall short are a failure. */
static void expect_device_work_is_timed(bool copies) {
    size_t count = 1;
    for (int shortfalls = 0; shortfalls < ATTEMPTS;) {
        double host_ms = 0;
        const double milliseconds = time_device_work(copies, count, &host_ms);
        EXPECT(milliseconds >= 0);
        if (host_ms >= TASK_MS) { /* a coarse clock may misjudge anything shorter */
            EXPECT(milliseconds <= host_ms * 1.1);
            if (milliseconds >= host_ms / 2)
                return;
        }
        if (host_ms < LONG_ENOUGH_MS)
            count *= 2;
        else
            shortfalls++;
    }
    test_fail(__FILE__, __LINE__, "the events' times leave out the device's work");
}

CONFORMS(timing_events_measure_fills) {
    expect_device_work_is_timed(false);
}

CONFORMS(timing_events_measure_copies) {
    expect_device_work_is_timed(true);
}

CONFORMS(elapsed_time_says_what_is_missing) {
    hq_event *start = new_event(HQ_EVENT_TIMING);
    hq_event *stop = new_event(HQ_EVENT_TIMING);
    hq_event *abroad = new_event(HQ_EVENT_TIMING);
    hq_queue *foreign = new_queue(foreign_device(), 0);
    double milliseconds = 0;
    OK(hq_event_record(start, queue));
    OK(hq_event_record(event, queue));
    OK(hq_event_record(abroad, foreign));
    FAILS(hq_event_elapsed(start, stop, &milliseconds), HQ_ERR_STATE, "stop event is not recorded");
    FAILS(hq_event_elapsed(event, start, &milliseconds), HQ_ERR_STATE, "HQ_EVENT_TIMING");
    FAILS(hq_event_elapsed(start, abroad, &milliseconds), HQ_ERR_WRONG_DEVICE, "cpu:63");
    hq_promise *promise = hold_back(queue);
    OK(hq_event_record(stop, queue));
    IS(hq_event_elapsed(start, stop, &milliseconds), HQ_NOT_READY);
    hq_promise_complete(promise, 1);
    IS(hq_event_sync(stop, HQ_FOREVER), HQ_ERR_TASK);
    IS(hq_event_elapsed(start, stop, &milliseconds), HQ_ERR_TASK);
    hq_queue_release(foreign);
    hq_event_release(abroad);
    hq_event_release(stop);
    hq_event_release(start);
}

CONFORMS(timers_drain_and_then_measure) {
    for (unsigned flags = HQ_TIMER_DEVICE; flags <= HQ_TIMER_HOST; flags++) {
        hq_timer *timer = NULL;
        double milliseconds = 0;
        OK(hq_timer_create(queue, flags, &timer));
        FAILS(hq_timer_stop(timer, &milliseconds), HQ_ERR_STATE, "not started");
        const uint64_t started_ns = uv_hrtime();
        OK(hq_queue_submit(queue, take_time, NULL));
        OK(hq_timer_start(timer));
        OK(hq_queue_submit(queue, take_time, NULL));
        OK(hq_timer_stop(timer, &milliseconds));
        expect_plausible(milliseconds, started_ns + TASK_MS * MILLISECOND);
        OK(hq_queue_query(queue));

        IS(hq_queue_submit(queue, fail_with_42, NULL), accepted(HQ_ERR_TASK));
        IS(hq_timer_stop(timer, &milliseconds), HQ_ERR_TASK);
        IS(hq_timer_start(timer), HQ_ERR_TASK);
        OK(hq_queue_recover(queue));
        hq_timer_release(timer);
    }
}
