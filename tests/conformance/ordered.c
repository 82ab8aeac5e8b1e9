/* Buffers with HQ_BUFFER_ORDERED. */
#include "conformance.h"

enum { SIZE = 1 << 14, ORDERED_HOST = HQ_BUFFER_HOST | HQ_BUFFER_ORDERED };

CONFORMS(ordered_buffers_need_no_events) {
    enum { ROUNDS = 50 };
    hq_queue *elsewhere = new_queue(foreign_device(), 0);
    hq_buffer *in = new_buffer(device, SIZE, ORDERED_HOST);
    hq_buffer *between = new_buffer(device, SIZE, HQ_BUFFER_ORDERED);
    hq_buffer *log = new_buffer(device, (size_t)SIZE * ROUNDS, ORDERED_HOST);
    for (size_t round = 0; round < ROUNDS; round++) {
        OK(hq_queue_fill(elsewhere, in, 0, (uint8_t)round, SIZE));
        OK(hq_queue_copy(peer, between, 0, in, 0, SIZE));
        OK(hq_queue_copy(queue, log, round * SIZE, between, 0, SIZE));
    }
    OK(hq_buffer_sync(log, HQ_READ, HQ_FOREVER));
    for (size_t round = 0; round < ROUNDS; round++)
        EXPECT(all_bytes_are(log, round * SIZE, SIZE, (unsigned)round));
    hq_buffer_release(log);
    hq_buffer_release(between);
    hq_buffer_release(in);
    hq_queue_release(elsewhere);
}

TEST(readers_run_side_by_side_and_a_writer_waits_for_all) {
    make_queue(false);
    hq_queue *writer = new_queue(device, 0);
    hq_buffer *buffer = new_buffer(device, SIZE, ORDERED_HOST);
    atomic_int runs = 0;
    hq_promise *promise = hold_back(peer);
    OK(use_in_task(peer, buffer, HQ_READ, count_up, &runs));
    OK(use_in_task(queue, buffer, HQ_READ, count_up, &runs));
    OK(hq_queue_sync(queue, HQ_FOREVER));
    OK(hq_buffer_sync(buffer, HQ_READ, 0));
    IS(hq_buffer_sync(buffer, HQ_WRITE, MILLISECOND), HQ_ERR_TIMEOUT);
    OK(use_in_task(writer, buffer, HQ_WRITE, count_up, &runs));
    OK(use_in_task(queue, buffer, HQ_READ, count_up, &runs));
    IS(hq_buffer_sync(buffer, HQ_READ, MILLISECOND), HQ_ERR_TIMEOUT);
    IS(hq_queue_query(queue), HQ_NOT_READY);
    EXPECT(runs == 1);
    hq_promise_complete(promise, 0);
    OK(hq_buffer_sync(buffer, HQ_WRITE, HQ_FOREVER));
    EXPECT(runs == 4);
    hq_buffer_release(buffer);
    hq_queue_release(writer);
}

TEST(a_writer_waits_for_many_readers) {
    enum { READERS = 40 };
    hq_buffer *buffer = new_buffer(device, SIZE, ORDERED_HOST);
    hq_promise *promises[READERS];
    atomic_int runs = 0;
    for (size_t i = 0; i < READERS; i++) {
        hq_queue *reader = new_queue(foreign_device(), 0);
        promises[i] = hold_back(reader);
        OK(use_in_task(reader, buffer, HQ_READ, count_up, &runs));
        hq_queue_release(reader);
    }
    OK(hq_queue_fill(peer, buffer, 0, 1, SIZE));
    for (size_t i = 0; i < READERS; i++) {
        IS(hq_buffer_sync(buffer, HQ_READ, MILLISECOND / 10), HQ_ERR_TIMEOUT);
        hq_promise_complete(promises[i], 0);
    }
    OK(hq_buffer_sync(buffer, HQ_READ, HQ_FOREVER));
    EXPECT(runs == READERS);
    hq_buffer_release(buffer);
}

TEST(keeping_an_ordered_buffer_orders_nothing) {
    hq_buffer *buffer = new_buffer(device, SIZE, HQ_BUFFER_ORDERED);
    hq_promise *promise = hold_back(peer);
    OK(hq_event_record(event, peer));
    OK(hq_queue_keep(peer, buffer));
    OK(hq_buffer_sync(buffer, HQ_WRITE, 0));
    hq_buffer_release(buffer);
    hq_promise_complete(promise, 0);
}

CONFORMS(failure_follows_the_data) {
    hq_buffer *buffer = new_buffer(device, SIZE, HQ_BUFFER_ORDERED);
    hq_buffer *out = new_buffer(device, SIZE, ORDERED_HOST);
    OK(use_in_task(peer, buffer, HQ_WRITE, fail_with_42, NULL));
    FAILS(hq_buffer_sync(buffer, HQ_READ, HQ_FOREVER), HQ_ERR_TASK, "42");
    IS(hq_buffer_sync(buffer, HQ_READ | HQ_WRITE, HQ_FOREVER), HQ_ERR_TASK);
    OK(hq_buffer_sync(buffer, HQ_WRITE, HQ_FOREVER));
    for (int again = 0; again < 2; again++) { /* a recover mends the queue, and not the data */
        IS(hq_queue_copy(queue, out, 0, buffer, 0, SIZE), accepted(HQ_ERR_TASK));
        IS(hq_buffer_sync(out, HQ_READ, HQ_FOREVER), HQ_ERR_TASK);
        OK(hq_queue_recover(queue));
    }
    OK(hq_queue_recover(peer));
    OK(use_in_task(peer, buffer, HQ_READ, must_not_run, NULL));
    OK(hq_queue_fill(queue, buffer, 0, 3, SIZE));
    OK(hq_queue_copy(queue, out, 0, buffer, 0, SIZE));
    OK(hq_buffer_sync(out, HQ_READ, HQ_FOREVER));
    EXPECT(all_bytes_are(out, 0, SIZE, 3));
    IS(hq_queue_sync(peer, HQ_FOREVER), HQ_ERR_TASK);
    hq_buffer_release(out);
    hq_buffer_release(buffer);
}

TEST(a_writer_does_not_inherit_the_failure_of_a_reader) {
    make_queue(false);
    hq_buffer *buffer = new_buffer(device, SIZE, HQ_BUFFER_ORDERED);
    hq_buffer *out = new_buffer(device, SIZE, HQ_BUFFER_HOST);
    hq_promise *promise = hold_back(peer);
    OK(hq_queue_copy(peer, out, 0, buffer, 0, SIZE));
    OK(use_in_task(queue, buffer, HQ_READ | HQ_WRITE, do_nothing, NULL));
    OK(hq_queue_fill(queue, buffer, 0, 3, SIZE));
    hq_promise_complete(promise, 1);
    OK(hq_queue_sync(queue, HQ_FOREVER));
    IS(hq_queue_sync(peer, HQ_FOREVER), HQ_ERR_TASK);
    hq_buffer_release(out);
    hq_buffer_release(buffer);
}

static int wait_for_own_buffer(void *buffer) {
    IS(hq_buffer_sync(buffer, HQ_READ, HQ_FOREVER), HQ_ERR_DEADLOCK);
    FAILS(use_in_task(queue, buffer, HQ_READ, must_not_run, NULL), HQ_ERR_DEADLOCK, "ordered");
    return 0;
}

TEST(a_task_cannot_wait_for_a_buffer_that_it_writes) {
    make_queue(true);
    hq_buffer *buffer = new_buffer(device, SIZE, HQ_BUFFER_ORDERED);
    OK(use_in_task(peer, buffer, HQ_WRITE, wait_for_own_buffer, buffer));
    OK(hq_buffer_sync(buffer, HQ_READ, HQ_FOREVER));
    OK(hq_queue_query(queue));
    hq_buffer_release(buffer);
}

TEST(a_sync_needs_an_ordered_buffer_and_an_access) {
    hq_buffer *plain = new_buffer(device, 8, HQ_BUFFER_DEVICE);
    FAILS(hq_buffer_sync(plain, HQ_READ, 0), HQ_ERR_STATE, "HQ_BUFFER_ORDERED");
    FAILS(hq_buffer_sync(plain, 0, 0), HQ_ERR_INVALID, "unknown access");
    FAILS(hq_buffer_sync(plain, 4, 0), HQ_ERR_INVALID, "unknown access");
    FAILS(hq_buffer_sync(NULL, HQ_READ, 0), HQ_ERR_INVALID, "buffer is NULL");
    hq_buffer_release(plain);
}

enum { THREADS = 4, TURNS = 300 };

static int add_to_both(void *arg) {
    hq_buffer *const *pair = arg;
    EXPECT(++*(int *)hq_buffer_data(pair[0]) == ++*(int *)hq_buffer_data(pair[1]));
    return 0;
}

static void write_both(void *arg) {
    hq_buffer **pair = arg;
    hq_queue *own = new_queue(device, 0);
    for (size_t turn = 0; turn < TURNS; turn++) {
        const hq_use uses[] = {{pair[turn % 2], HQ_WRITE}, {pair[1 - turn % 2], HQ_WRITE}};
        OK(hq_queue_enqueue(own, &(hq_work){.size = sizeof(hq_work),
                                            .task = add_to_both,
                                            .arg = pair,
                                            .uses = uses,
                                            .use_count = 2}));
    }
    hq_queue_release(own);
}

TEST(threads_that_name_buffers_in_any_order_form_no_cycle) {
    hq_buffer *pair[2];
    for (size_t i = 0; i < 2; i++) {
        pair[i] = new_buffer(device, sizeof(int), ORDERED_HOST);
        *(int *)hq_buffer_data(pair[i]) = 0;
    }
    run_threads(THREADS, write_both, pair);
    for (size_t i = 0; i < 2; i++) {
        OK(hq_buffer_sync(pair[i], HQ_READ, HQ_FOREVER));
        EXPECT(*(int *)hq_buffer_data(pair[i]) == THREADS * TURNS);
        hq_buffer_release(pair[i]);
    }
}
