#include "support.h"

#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>
#include <unwind.h>

enum { MAX_TESTS = 256, TIMEOUT_SECONDS = 60 };

static struct {
    const TTest *test;
    int count;
} tests[MAX_TESTS];
static size_t test_count;

void test_register(const TTest *test, int count) {
    if (test_count == MAX_TESTS)
        abort();
    tests[test_count].test = test;
    tests[test_count++].count = count;
}

static void shut_down(void) {
    OK(hq_shutdown(HQ_FOREVER));
}

int test_main(const char *suite_name, void (*set_up)(void), void (*tear_down)(void)) {
    Suite *suite = suite_create(suite_name);
    for (size_t i = 0; i < test_count; i++) {
        TCase *test_case = tcase_create(tests[i].test->name);
        tcase_set_timeout(test_case, TIMEOUT_SECONDS);
        tcase_add_checked_fixture(test_case, NULL, shut_down);
        tcase_add_checked_fixture(test_case, set_up, tear_down);
        tcase_add_loop_test(test_case, tests[i].test, 0, tests[i].count);
        suite_add_tcase(suite, test_case);
    }
    SRunner *runner = srunner_create(suite);
    srunner_run_all(runner, CK_ENV);
    const bool passed = srunner_ntests_run(runner) > 0 && srunner_ntests_failed(runner) == 0;
    srunner_free(runner);
    return passed ? EXIT_SUCCESS : EXIT_FAILURE;
}

void test_fail(const char *file, int line, const char *what) {
    ck_abort_msg("%s:%d: %s", file, line, what);
    abort();
}

void test_status(const char *file, int line, const char *call, hq_status status, hq_status expected,
                 const char *text) {
    if (status != expected || (text && !strstr(hq_last_error(), text)))
        ck_abort_msg("%s:%d: %s gave %s (%s), expected %s (%s)", file, line, call,
                     hq_status_name(status), hq_last_error(), hq_status_name(expected),
                     text ? text : "");
}

void test_pause(void) {
    nanosleep(&(struct timespec){0, 100000}, NULL);
}

hq_device *open_device(const char *name) {
    hq_device *device = NULL;
    OK(hq_device_open(name, &device));
    return device;
}

hq_queue *new_queue(hq_device *device, unsigned flags) {
    hq_queue *queue = NULL;
    OK(hq_queue_create(device, flags, &queue));
    return queue;
}

hq_event *new_event(unsigned flags) {
    hq_event *event = NULL;
    OK(hq_event_create(NULL, flags, &event));
    return event;
}

hq_event *recorded_on(hq_queue *queue) {
    hq_event *event = new_event(HQ_EVENT_BLOCKING_SYNC);
    OK(hq_event_record(event, queue));
    return event;
}

hq_buffer *new_buffer(hq_device *device, size_t size, unsigned flags) {
    hq_buffer *buffer = NULL;
    OK(hq_buffer_create(device, size, flags, &buffer));
    return buffer;
}

hq_buffer *new_temporary(hq_queue *queue, size_t size, unsigned flags) {
    hq_buffer *buffer = NULL;
    OK(hq_queue_alloc(queue, size, flags, &buffer));
    return buffer;
}

hq_status use_in_task(hq_queue *queue, hq_buffer *buffer, unsigned access, hq_task_fn run,
                      void *arg) {
    return hq_queue_enqueue(queue, &(hq_work){.size = sizeof(hq_work),
                                              .task = run,
                                              .arg = arg,
                                              .uses = &(hq_use){buffer, access},
                                              .use_count = 1});
}

hq_promise *promise_on(hq_event *event) {
    hq_promise *promise = NULL;
    OK(hq_event_promise(event, &promise));
    return promise;
}

bool all_bytes_are(const hq_buffer *buffer, size_t offset, size_t size, unsigned value) {
    const unsigned char *bytes = (unsigned char *)hq_buffer_data(buffer) + offset;
    return bytes[0] == value && memcmp(bytes, bytes + 1, size - 1) == 0;
}

hq_promise *hold_back(hq_queue *queue) {
    hq_event *event = new_event(0);
    hq_promise *promise = promise_on(event);
    OK(hq_queue_wait_event(queue, event));
    hq_event_release(event);
    return promise;
}

int do_nothing(void *arg) {
    (void)arg;
    return 0;
}

int count_up(void *counter) {
    atomic_fetch_add((atomic_int *)counter, 1);
    return 0;
}

int fail_with_42(void *arg) {
    (void)arg;
    return 42;
}

int must_not_run(void *arg) {
    (void)arg;
    test_fail(__FILE__, __LINE__, "a task ran that was to be skipped or refused");
}

int must_not_launch(void *stream, void *args) {
    (void)stream;
    return must_not_run(args);
}

int stand_at_gate(void *arg) {
    gate *self = arg;
    self->entered = true;
    EVENTUALLY(self->open);
    return self->code;
}

int expect_gate_open(void *arg) {
    EXPECT(((gate *)arg)->open);
    return 0;
}

static void run_errand(void *arg) {
    errand *self = arg;
    self->status = hq_queue_submit(self->queue, self->run, self->arg);
}

void errand_start(errand *self, hq_queue *queue, hq_task_fn run, void *arg) {
    *self = (errand){.queue = hq_queue_retain(queue), .run = run, .arg = arg};
    EXPECT(uv_thread_create(&self->thread, run_errand, self) == 0);
}

hq_status errand_join(errand *self) {
    uv_thread_join(&self->thread);
    hq_queue_release(self->queue);
    return self->status;
}

void note_outcome(void *arg, hq_status status) {
    outcome *self = arg;
    self->status = status;
    self->code = hq_last_error_code();
    self->thread = uv_thread_self();
    snprintf(self->message, sizeof self->message, "%s", hq_last_error());
    self->calls++;
}

void run_threads(size_t count, uv_thread_cb run, void *arg) {
    uv_thread_t threads[16];
    EXPECT(count <= COUNT(threads));
    for (size_t i = 0; i < count; i++)
        EXPECT(uv_thread_create(&threads[i], run, arg) == 0);
    for (size_t i = 0; i < count; i++)
        uv_thread_join(&threads[i]);
}

static int entries_in(const char *folder) {
    uv_fs_t listing;
    const int count = uv_fs_scandir(NULL, &listing, folder, 0, NULL);
    uv_fs_req_cleanup(&listing);
    EXPECT(count > 0);
    return count;
}

int threads_in_process(void) {
    return entries_in("/proc/self/task");
}

int descriptors_in_process(void) {
    return entries_in("/proc/self/fd");
}

static bool becomes_readable(int fd, int timeout_ms) {
    struct pollfd watched = {.fd = fd, .events = POLLIN};
    return poll(&watched, 1, timeout_ms) == 1 && (watched.revents & POLLIN);
}

bool is_readable(int fd) {
    return becomes_readable(fd, 0);
}

void await_readable(int fd) {
    EXPECT(becomes_readable(fd, -1));
}

static _Unwind_Reason_Code strike_off_frame(struct _Unwind_Context *frame, void *arg) {
    uintptr_t *sought = arg;
    if (_Unwind_GetIP(frame) == *sought)
        *sought = 0;
    return _URC_NO_REASON;
}

bool unwinds_to(const void *return_address) {
    uintptr_t sought = (uintptr_t)return_address;
#ifdef __arm__
    sought &= ~(uintptr_t)1; /* marks Thumb code, and the unwinder leaves it out */
#endif
    _Unwind_Backtrace(strike_off_frame, &sought);
    return sought == 0;
}

void capture_stderr(void) {
    FILE *file = tmpfile();
    EXPECT(file && dup2(fileno(file), STDERR_FILENO) >= 0);
    fclose(file);
}

const char *captured_stderr(void) {
    static char text[1 << 14];
    const ssize_t length = pread(STDERR_FILENO, text, sizeof text - 1, 0);
    EXPECT(length >= 0);
    text[length] = '\0';
    return text;
}

size_t occurrences(const char *text, const char *part) {
    size_t count = 0;
    for (; (text = strstr(text, part)); text++)
        count++;
    return count;
}

const char *report_text(void) {
    static _Thread_local char text[1 << 16];
    FILE *out = fmemopen(text, sizeof text, "w");
    OK(hq_report(out));
    fclose(out);
    return text;
}
