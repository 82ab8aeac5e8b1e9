/* Hangs in which no queue is busy, and shutdowns that cannot finish. */
#include "load.h"

static void sync_event(void *event) {
    OK(hq_event_sync(event, HQ_FOREVER));
}

TEST_EACH(the_report_shows_a_sync_on_a_forgotten_promise, 2) {
    hq_event *event = new_event(variant ? HQ_EVENT_BLOCKING_SYNC : HQ_EVENT_BUSY_WAIT);
    hq_promise *promise = promise_on(event);
    uv_thread_t thread;
    EXPECT(uv_thread_create(&thread, sync_event, event) == 0);
    EVENTUALLY(strstr(report_text(), "hq_event_sync"));
    EXPECT(strstr(report_text(), "a promise has awaited hq_promise_complete"));
    hq_promise_complete(promise, 0);
    uv_thread_join(&thread);
    EXPECT(!strstr(report_text(), "hq_event_sync"));
    hq_event_release(event);
}

TEST(a_long_sync_on_a_forgotten_promise_prints_its_cause) {
    setenv("HQ_HANG_SECONDS", "0.01", 1);
    capture_stderr();
    hq_event *event = new_event(HQ_EVENT_BLOCKING_SYNC);
    hq_promise *promise = promise_on(event);
    IS(hq_event_sync(event, 50 * MILLISECOND), HQ_ERR_TIMEOUT);
    EXPECT(strstr(captured_stderr(), "a promise has awaited hq_promise_complete"));
    hq_promise_complete(promise, 0);
    hq_event_release(event);
}

static void stand_in_callback(void *arg, hq_status status) {
    OK(status);
    stand_at_gate(arg);
}

static void hold_a_callback(gate *self) {
    hq_event *event = new_event(0);
    OK(hq_event_on_complete(event, stand_in_callback, self));
    EVENTUALLY(self->entered);
    hq_event_release(event);
}

TEST(the_report_shows_a_running_callback) {
    gate callback = {0};
    hold_a_callback(&callback);
    EXPECT(strstr(report_text(), "a completion callback has run"));
    callback.open = true;
    OK(hq_shutdown(HQ_FOREVER));
    EXPECT(!strstr(report_text(), "callback"));
}

TEST(the_report_shows_what_a_callback_waits_for) {
    static outcome seen;
    hq_event *event = new_event(0);
    hq_promise *promise = promise_on(event);
    OK(hq_event_on_complete(event, note_outcome, &seen));
    const char *report = report_text();
    EXPECT(strstr(report, "callback") && strstr(report, "a promise has awaited"));
    hq_promise_complete(promise, 0);
    hq_event_release(event);
}

static void open_after_alarm(void *callback) {
    EVENTUALLY(strstr(captured_stderr(), "a completion callback has run"));
    ((gate *)callback)->open = true;
}

TEST(a_long_shutdown_behind_a_callback_prints_the_report_once) {
    setenv("HQ_HANG_SECONDS", "0.01", 1);
    capture_stderr();
    gate callback = {0};
    hold_a_callback(&callback);
    uv_thread_t thread;
    EXPECT(uv_thread_create(&thread, open_after_alarm, &callback) == 0);
    OK(hq_shutdown(HQ_FOREVER));
    uv_thread_join(&thread);
    const char *text = captured_stderr();
    EXPECT(occurrences(text, "HQ_HANG_SECONDS") == 1 && strstr(text, "hq_shutdown"));
}

TEST(the_report_names_a_failure_that_may_have_skipped_the_completion_of_a_promise) {
    hq_queue *producer = new_queue(open_device("cpu"), 0);
    hq_queue *consumer = new_queue(open_device("cpu"), 0);
    hq_promise *promise = hold_back(consumer);
    EXPECT(!strstr(report_text(), "skipped"));
    OK(hq_queue_submit_task(producer, &(hq_task){fail_with_42, .name = "decode"}));
    OK(hq_queue_submit(producer, must_not_run, promise));
    EVENTUALLY(strstr(report_text(), "hq: 1 busy queue"));
    const char *report = report_text();
    EXPECT(strstr(report, "skipped") && strstr(report, "task \"decode\" failed"));
    hq_promise_complete(promise, 0);
    hq_queue_release(consumer);
    hq_queue_release(producer);
}

/* A lock may make any one call sleep, but a call that waits sleeps every time. */
TEST_EACH(a_shutdown_without_time_does_not_wait, 2) {
    static gate work;
    if (variant)
        hold_a_callback(&work);
    else
        run_on_own_queues(open_device("cpu"), 0, stand_at_gate, &work, 1);
    EVENTUALLY(work.entered);
    bool stayed_awake = false;
    for (int i = 0; i < 20 && !stayed_awake; i++) {
        const long slept = own_sleeps();
        IS(hq_shutdown(0), HQ_ERR_TIMEOUT);
        stayed_awake = own_sleeps() == slept;
    }
    work.open = true;
    EXPECT(stayed_awake);
}
