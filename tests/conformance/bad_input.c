#include "conformance.h"

#define INVALID(call, text) FAILS(call, HQ_ERR_INVALID, text)

static void must_not_clean_up(void *arg) {
    must_not_run(arg);
}

CONFORMS(null_is_refused_by_name) {
    INVALID(hq_queue_submit(NULL, must_not_run, NULL), "queue is NULL");
    INVALID(hq_queue_submit(queue, NULL, NULL), "fn is NULL");
    INVALID(hq_queue_submit_task(NULL, &(hq_task){.run = must_not_run}), "queue is NULL");
    INVALID(hq_queue_submit_task(queue, NULL), "task is NULL");
    INVALID(hq_queue_submit_task(queue, &(hq_task){.cleanup = must_not_clean_up}), "run is NULL");
    INVALID(hq_queue_submit_task(queue, &(hq_task){must_not_run, .arg_size = 1}), "are NULL");
    INVALID(hq_queue_launch(NULL, must_not_launch, NULL, 0), "queue is NULL");
    INVALID(hq_queue_launch(queue, NULL, NULL, 0), "fn is NULL");
    INVALID(hq_queue_launch(queue, must_not_launch, NULL, 1), "are NULL");
    INVALID(hq_queue_wait_event(NULL, event), "queue is NULL");
    INVALID(hq_queue_wait_event(queue, NULL), "event is NULL");
    INVALID(hq_queue_query(NULL), "queue is NULL");
    INVALID(hq_queue_sync(NULL, 0), "queue is NULL");
    INVALID(hq_queue_recover(NULL), "queue is NULL");
    INVALID(hq_queue_set_name(NULL, ""), "queue is NULL");
    INVALID(hq_queue_set_name(queue, NULL), "name is NULL");
    INVALID(hq_queue_keep(queue, NULL), "buffer is NULL");
    INVALID(hq_queue_fill(queue, NULL, 0, 0, 0), "dst is NULL");
    INVALID(hq_queue_copy(NULL, NULL, 0, NULL, 0, 0), "queue is NULL");
    INVALID(hq_device_wait_event(NULL, event), "device is NULL");
    INVALID(hq_device_wait_event(device, NULL), "event is NULL");
    INVALID(hq_device_barrier(NULL), "device is NULL");
    INVALID(hq_device_sync(NULL, 0), "device is NULL");
    INVALID(hq_event_record(NULL, queue), "event is NULL");
    INVALID(hq_event_record(event, NULL), "queue is NULL");
    INVALID(hq_event_record_once(event, NULL), "queue is NULL");
    INVALID(hq_event_record_device(event, NULL), "device is NULL");
    INVALID(hq_event_join(event, NULL, 1), "events is NULL");
    INVALID(hq_event_join(event, (hq_event *[]){later, NULL}, 2), "events[1] is NULL");
    INVALID(hq_event_promise(event, NULL), "out is NULL");
    INVALID(hq_event_reset(NULL), "event is NULL");
    INVALID(hq_event_query(NULL), "event is NULL");
    INVALID(hq_event_sync(NULL, 0), "event is NULL");
    INVALID(hq_event_sync_any(&event, 0, 0, NULL), "count is 0");
    INVALID(hq_event_sync_any((hq_event *[]){NULL}, 1, 0, NULL), "events[0] is NULL");
    INVALID(hq_event_on_complete(NULL, note_outcome, NULL), "event is NULL");
    INVALID(hq_event_on_complete(event, NULL, NULL), "callback is NULL");
    INVALID(hq_event_elapsed(event, event, NULL), "milliseconds is NULL");
    INVALID(hq_timer_start(NULL), "timer is NULL");
    INVALID(hq_timer_stop(NULL, &(double){0}), "timer is NULL");
    INVALID(hq_report(NULL), "out is NULL");
    EXPECT(hq_last_error_code() == 0 && !hq_event_is_recorded(event));
    OK(hq_queue_query(queue));
}

TEST(calls_without_a_status_accept_null) {
    hq_queue_release(NULL);
    hq_event_release(NULL);
    hq_buffer_release(NULL);
    hq_timer_release(NULL);
    hq_promise_complete(NULL, 1);
    EXPECT(!hq_queue_retain(NULL) && !hq_event_retain(NULL) && !hq_buffer_retain(NULL));
    EXPECT(!hq_queue_device(NULL) && !hq_event_device(NULL) && !hq_event_is_recorded(NULL));
    EXPECT(!hq_buffer_size(NULL) && !hq_buffer_data(NULL) && !hq_buffer_native(NULL));
    EXPECT(!*hq_device_name(NULL) && !*hq_device_backend(NULL) && !*hq_device_model(NULL));
}

/* Starts the handle off as garbage, which a refusal has to clear. */
#define REFUSED(type, call, text, ...)                                                             \
    do {                                                                                           \
        type *out = (type *)&out;                                                                  \
        INVALID(call(__VA_ARGS__, &out), text);                                                    \
        EXPECT(out == NULL);                                                                       \
    } while (0)

CONFORMS(a_refused_create_clears_its_handle) {
    char bytes[8];
    REFUSED(hq_queue, hq_queue_create, "device is NULL", NULL, 0);
    REFUSED(hq_queue, hq_queue_create, "unknown flags 0x400", device, 0x401);
    REFUSED(hq_queue, hq_queue_wrap, "unknown flags", device, NULL, 0x400);
    REFUSED(hq_event, hq_event_create, "unknown flags 0x8", device, 8);
    REFUSED(hq_event, hq_event_wrap, "device is NULL", NULL, bytes, 0);
    REFUSED(hq_promise, hq_event_promise, "event is NULL", NULL);
    REFUSED(hq_timer, hq_timer_create, "unknown flags", queue, 2);
    REFUSED(hq_timer, hq_timer_create, "queue is NULL", NULL, 0);
    REFUSED(hq_buffer, hq_buffer_create, "unknown flags", device, 8, 2);
    REFUSED(hq_buffer, hq_buffer_create, "device is NULL", NULL, 8, 0);
    REFUSED(hq_buffer, hq_buffer_wrap, "native is NULL", device, NULL, 8, 0);
    REFUSED(hq_buffer, hq_buffer_wrap, "overflow", device, bytes, SIZE_MAX, HQ_BUFFER_HOST);
    REFUSED(void, hq_device_native, "device is NULL", NULL);
    REFUSED(void, hq_queue_native, "queue is NULL", NULL);
    REFUSED(void, hq_event_native, "event is NULL", NULL);
    INVALID(hq_queue_create(device, 0, NULL), "out is NULL");
}

CONFORMS(ranges_are_checked_without_overflow) {
    hq_buffer *small = new_buffer(device, 16, HQ_BUFFER_HOST);
    hq_buffer *large = new_buffer(device, 64, HQ_BUFFER_DEVICE);
    INVALID(hq_queue_fill(queue, small, 0, 0, 17), "destination has 16 bytes");
    INVALID(hq_queue_fill(queue, small, 17, 0, 0), "out of bounds");
    INVALID(hq_queue_fill(queue, small, 8, 0, SIZE_MAX - 3), "out of bounds");
    INVALID(hq_queue_copy(queue, large, 0, small, 1, 16), "source has 16 bytes");
    INVALID(hq_queue_copy(queue, large, SIZE_MAX, small, 0, 2), "destination");
    INVALID(hq_queue_copy(queue, large, 0, NULL, 0, 2), "src is NULL");
    INVALID(hq_queue_copy(queue, large, 0, large, 31, 32), "overlap");
    INVALID(hq_queue_copy(queue, small, 7, small, 0, 8), "overlap");
    OK(hq_queue_query(queue));
    hq_buffer_release(large);
    hq_buffer_release(small);
}

CONFORMS(arguments_over_the_limit_are_refused) {
    static char bytes[4097];
    const hq_task task = {must_not_run, bytes, sizeof bytes, must_not_clean_up, NULL};
    FAILS(hq_queue_submit_task(queue, &task), HQ_ERR_LIMIT, "4096");
    FAILS(hq_queue_launch(queue, must_not_launch, bytes, SIZE_MAX), HQ_ERR_LIMIT, "4096");
    OK(hq_queue_query(queue));
}
