/* One back end waits for another, and copies to and from it. Usage: WAITER SOURCE */
#include "rects.h"
#include "support.h"

enum { SIZE = 1 << 14, ROUNDS = 30 };

typedef struct {
    const char *name;
    hq_device *device;
    hq_queue *queue;
    hq_event *event;
} side;

static side waiter;
static side source;

static void set_up_side(side *self) {
    self->device = open_device(self->name);
    self->queue = new_queue(self->device, 0);
    self->event = new_event(HQ_EVENT_BLOCKING_SYNC);
}

static void set_up(void) {
    set_up_side(&waiter);
    set_up_side(&source);
}

static void tear_down(void) {
    hq_event_release(waiter.event);
    hq_event_release(source.event);
    hq_queue_release(waiter.queue);
    hq_queue_release(source.queue);
}

TEST_EACH(data_passes_from_one_device_to_the_other, 2) {
    hq_buffer *made = new_buffer(source.device, SIZE, HQ_BUFFER_DEVICE);
    hq_buffer *staged = new_buffer(variant ? waiter.device : source.device, SIZE, HQ_BUFFER_HOST);
    hq_buffer *received = new_buffer(waiter.device, (size_t)SIZE * ROUNDS, HQ_BUFFER_DEVICE);
    hq_buffer *log = new_buffer(waiter.device, (size_t)SIZE * ROUNDS, HQ_BUFFER_HOST);
    for (size_t round = 0; round < ROUNDS; round++) {
        OK(hq_queue_wait_event(source.queue, waiter.event));
        OK(hq_queue_fill(source.queue, made, 0, (uint8_t)(round + 1), SIZE));
        OK(hq_queue_copy(source.queue, staged, 0, made, 0, SIZE));
        OK(hq_event_record(source.event, source.queue));
        OK(hq_queue_wait_event(waiter.queue, source.event));
        OK(hq_queue_copy(waiter.queue, received, round * SIZE, staged, 0, SIZE));
        OK(hq_event_record(waiter.event, waiter.queue));
    }
    OK(hq_queue_copy(waiter.queue, log, 0, received, 0, (size_t)SIZE * ROUNDS));
    hq_buffer_release(made);
    hq_buffer_release(staged);
    hq_buffer_release(received);
    OK(hq_queue_sync(waiter.queue, HQ_FOREVER));
    for (size_t round = 0; round < ROUNDS; round++)
        EXPECT(all_bytes_are(log, round * SIZE, SIZE, (unsigned)round + 1));
    hq_buffer_release(log);
}

TEST_EACH(a_wait_holds_without_blocking_and_passes_a_failure_on, 2) {
    gate work = {.code = variant};
    OK(hq_queue_submit(source.queue, stand_at_gate, &work));
    OK(hq_event_record(source.event, source.queue));
    OK(hq_device_wait_event(waiter.device, source.event));
    OK(hq_queue_submit(waiter.queue, variant ? must_not_run : expect_gate_open, &work));
    IS(hq_queue_sync(waiter.queue, 2 * MILLISECOND), HQ_ERR_TIMEOUT);
    work.open = true;
    IS(hq_queue_sync(waiter.queue, HQ_FOREVER), variant ? HQ_ERR_TASK : HQ_OK);
}

/* A queue of either side or of neither, of each kind. */
static hq_queue *copying_queue(int variant) {
    hq_device *const devices[] = {waiter.device, source.device, open_device("cpu:63")};
    return new_queue(devices[variant / 2], variant % 2 ? HQ_QUEUE_BLOCKING : 0);
}

TEST_EACH(any_queue_copies_between_any_two_buffers, 6) {
    static const rect_case cases[] = {{64, 0, 128, 0, 1000, 1},
                                      {3, 0, 5, 0, 1000, 1},
                                      {64, 256, 128, 192, 64, 70},
                                      {7, 40, 1, 13, 9, 5}};
    hq_queue *queue = copying_queue(variant);
    for (size_t i = 0; i < COUNT(cases); i++) {
        for (memory_kind kind = 0; kind < MEMORY_KINDS; kind++) {
            check_copy(queue, (copy_end){waiter.device, ON_DEVICE}, (copy_end){source.device, kind},
                       cases[i]);
            check_copy(queue, (copy_end){source.device, kind}, (copy_end){waiter.device, ON_DEVICE},
                       cases[i]);
        }
    }
    hq_queue_release(queue);
}

/* In one row, in rows that are wider than a piece, and in many rows to a piece. */
TEST_EACH(a_copy_of_several_pieces_arrives, 3) {
    static const rect_case cases[] = {{64, 0, 128, 0, (6 << 20) + 5, 1},
                                      {0, 3 << 20, 64, (2 << 20) + 128, (2 << 20) + 64, 2},
                                      {1, 50003, 2, 50001, 50000, 100}};
    check_copy(waiter.queue, (copy_end){waiter.device, ON_DEVICE},
               (copy_end){source.device, ON_DEVICE}, cases[variant]);
}

TEST_EACH(a_fill_and_copies_of_another_device_keep_queue_order_and_their_buffers, 2) {
    hq_buffer *made = new_buffer(source.device, SIZE, HQ_BUFFER_DEVICE);
    hq_buffer *received = new_buffer(waiter.device, SIZE, HQ_BUFFER_DEVICE);
    hq_buffer *log = new_buffer(waiter.device, (size_t)SIZE * ROUNDS, HQ_BUFFER_HOST);
    memset(hq_buffer_data(log), 0, (size_t)SIZE * ROUNDS);
    hq_promise *promise = hold_back(waiter.queue);
    for (size_t round = 0; round < ROUNDS; round++) {
        OK(hq_queue_fill(waiter.queue, made, 0, (uint8_t)(round + 1), SIZE));
        OK(hq_queue_copy(waiter.queue, received, 0, made, 0, SIZE));
        OK(hq_queue_copy(waiter.queue, log, round * SIZE, received, 0, SIZE));
    }
    hq_buffer_release(made);
    hq_buffer_release(received);
    hq_promise_complete(promise, variant);
    IS(hq_queue_sync(waiter.queue, HQ_FOREVER), variant ? HQ_ERR_TASK : HQ_OK);
    for (size_t round = 0; round < ROUNDS; round++)
        EXPECT(all_bytes_are(log, round * SIZE, SIZE, variant ? 0 : (unsigned)round + 1));
    hq_buffer_release(log);
}

static void copy_back_and_forth(void *arg) {
    (void)arg;
    const rect_case shape = {0, 192, 64, 128, 128, 9};
    const copy_end ends[] = {{waiter.device, ON_DEVICE}, {source.device, ON_DEVICE}};
    hq_queue *queue = new_queue(waiter.device, 0);
    for (size_t round = 0; round < 6; round++) {
        check_copy(queue, ends[round % 2], ends[1 - round % 2], shape);
        OK(hq_device_barrier(waiter.device));
        OK(hq_device_sync(source.device, HQ_FOREVER));
    }
    hq_queue_release(queue);
}

TEST(copies_of_many_queues_do_not_mix_or_stop_device_wide_calls) {
    run_threads(4, copy_back_and_forth, NULL);
}

int main(int argc, char **argv) {
    if (argc != 3)
        return EXIT_FAILURE;
    waiter.name = argv[1];
    source.name = argv[2];
    return test_main("matrix", set_up, tear_down);
}
