/* How a failure leaves a task: with a text of its own, and never as an exception. */
#include "conformance.h"

static int fail_with_text(void *arg) {
    (void)arg;
    char name[] = "a%sb.txt";
    const int code = hq_task_fail(7, "line %d of %s is torn", 12, name);
    memset(name, 0, sizeof name);
    IS(hq_queue_sync(NULL, 0), HQ_ERR_INVALID); /* another error must not replace the text */
    return code;
}

static int launch_with_text(void *stream, void *args) {
    (void)stream;
    return fail_with_text(args);
}

static void expect_text(hq_status status) {
    FAILS(status, HQ_ERR_TASK, "line 12 of a%sb.txt is torn");
    EXPECT(hq_last_error_code() == 7 && strstr(hq_last_error(), "subject"));
}

CONFORMS(a_tasks_own_text_travels_with_its_failure) {
    outcome seen = {0};
    IS(hq_queue_submit_task(queue, &(hq_task){fail_with_text, .name = "parse"}),
       accepted(HQ_ERR_TASK));
    expect_text(hq_queue_sync(queue, HQ_FOREVER));
    EXPECT(strstr(hq_last_error(), "\"parse\""));
    OK(hq_event_record(later, queue));
    OK(hq_queue_wait_event(peer, later));
    expect_text(hq_queue_sync(peer, HQ_FOREVER));
    OK(hq_event_on_complete(later, note_outcome, &seen));
    EVENTUALLY(seen.calls);
    EXPECT(seen.code == 7 && strstr(seen.message, "is torn"));
}

CONFORMS(a_launch_function_can_say_why_it_failed) {
    IS(hq_queue_launch(queue, launch_with_text, NULL, 0), accepted(HQ_ERR_TASK));
    expect_text(hq_queue_sync(queue, HQ_FOREVER));
}

static int think_again(void *code) {
    EXPECT(hq_task_fail(42, "stale") == 42);
    return *(int *)code;
}

static void expect_no_text(int code) {
    IS(hq_queue_sync(queue, HQ_FOREVER), HQ_ERR_TASK);
    EXPECT(hq_last_error_code() == code && !strstr(hq_last_error(), "stale"));
    OK(hq_queue_recover(queue));
}

CONFORMS(a_text_belongs_to_one_task_and_one_code) {
    int success = 0;
    int other = 5;
    OK(hq_queue_submit(queue, think_again, &success));
    IS(hq_queue_submit(queue, fail_with_42, NULL), accepted(HQ_ERR_TASK));
    expect_no_text(42);
    IS(hq_queue_submit(queue, think_again, &other), accepted(HQ_ERR_TASK));
    expect_no_text(other);
    EXPECT(hq_task_fail(42, "stale") == 42 && hq_task_fail(0, "stale") == 0);
    IS(hq_queue_submit(queue, fail_with_42, NULL), accepted(HQ_ERR_TASK));
    expect_no_text(42);
}

static int fail_around_an_inner_task(void *inner) {
    const int code = hq_task_fail(42, "the outer text");
    IS(hq_queue_submit(inner, fail_with_42, NULL), HQ_ERR_TASK);
    EXPECT(!strstr(hq_last_error(), "outer"));
    return code;
}

CONFORMS(a_task_that_runs_inside_another_neither_takes_nor_erases_its_text) {
    hq_queue *inner = new_queue(foreign_device(), HQ_QUEUE_BLOCKING);
    IS(hq_queue_submit(queue, fail_around_an_inner_task, inner), accepted(HQ_ERR_TASK));
    FAILS(hq_queue_sync(queue, HQ_FOREVER), HQ_ERR_TASK, "the outer text");
    hq_queue_release(inner);
}

static int fail_at_length(void *arg) {
    (void)arg;
    return hq_task_fail(-3, "it begins%*s", 100000, "and ends");
}

CONFORMS(an_overlong_text_keeps_its_beginning) {
    IS(hq_queue_submit(queue, fail_at_length, NULL), accepted(HQ_ERR_TASK));
    FAILS(hq_queue_sync(queue, HQ_FOREVER), HQ_ERR_TASK, "it begins");
    EXPECT(hq_last_error_code() == -3);
}

/* An exception whose search for a handler finds none ends in std::terminate. */
static int expect_no_way_out(void *return_address) {
    EXPECT(!unwinds_to(return_address));
    return 0;
}

static int launch_with_no_way_out(void *stream, void *return_address) {
    (void)stream;
    return expect_no_way_out(return_address);
}

__attribute__((noinline)) static void call_hq_from_here(bool launch) {
    void *return_address = __builtin_return_address(0);
    EXPECT(unwinds_to(return_address));
    OK(launch ? hq_queue_launch(queue, launch_with_no_way_out, return_address, 0)
              : hq_queue_submit(queue, expect_no_way_out, return_address));
    OK(hq_queue_sync(queue, HQ_FOREVER));
}

CONFORMS(an_exception_cannot_leave_a_task) {
    call_hq_from_here(false);
}

CONFORMS(an_exception_cannot_leave_a_launch_function) {
    call_hq_from_here(true);
}
