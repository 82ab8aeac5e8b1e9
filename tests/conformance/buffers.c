#include "conformance.h"

enum { SIZE = 3 << 19 };

CONFORMS(a_buffer_describes_itself) {
    hq_buffer *on_host = new_buffer(device, 100, HQ_BUFFER_HOST);
    hq_buffer *on_device = new_buffer(device, 200, HQ_BUFFER_DEVICE);
    hq_buffer *empty = new_buffer(device, 0, HQ_BUFFER_DEVICE);
    EXPECT(hq_buffer_size(on_host) == 100 && hq_buffer_size(on_device) == 200);
    EXPECT(hq_buffer_data(on_host) && hq_buffer_data(on_host) == hq_buffer_native(on_host));
    EXPECT(hq_buffer_native(on_device));
    EXPECT(!hq_buffer_data(on_device) == (strcmp(hq_device_backend(device), "cpu") != 0));
    OK(hq_queue_fill(queue, empty, 0, 1, 0));
    OK(hq_queue_copy(queue, on_device, 200, empty, 0, 0));
    hq_buffer_release(empty);
    hq_buffer_release(on_device);
    hq_buffer_release(on_host);
}

static void check_round_trip(hq_buffer *in, hq_buffer *out, size_t offset) {
    hq_buffer *first = new_buffer(device, SIZE, HQ_BUFFER_DEVICE);
    hq_buffer *second = new_buffer(device, SIZE, HQ_BUFFER_DEVICE);
    unsigned char *bytes = hq_buffer_data(in);
    for (size_t i = 0; i < SIZE; i++)
        bytes[i] = (unsigned char)(i * 7 + i / 251);
    const size_t size = SIZE - 3 * offset;
    OK(hq_queue_fill(queue, second, 0, 0xAB, SIZE));
    OK(hq_queue_copy(queue, first, 2 * offset, in, offset, size));
    OK(hq_queue_copy(queue, second, offset, first, 2 * offset, size));
    OK(hq_queue_fill(queue, second, SIZE - offset, 0xCD, offset));
    OK(hq_queue_copy(queue, out, 0, second, 0, SIZE));
    if (!blocking)
        OK(hq_queue_sync(queue, HQ_FOREVER));
    EXPECT(all_bytes_are(out, 0, offset, 0xAB));
    EXPECT(memcmp((char *)hq_buffer_data(out) + offset, bytes + offset, size) == 0);
    EXPECT(all_bytes_are(out, offset + size, offset, 0xAB));
    EXPECT(all_bytes_are(out, SIZE - offset, offset, 0xCD));
    hq_buffer_release(second);
    hq_buffer_release(first);
    hq_buffer_release(out);
    hq_buffer_release(in);
}

CONFORMS(copies_of_pinned_memory_arrive) {
    static const size_t offsets[] = {64, 3};
    for (size_t i = 0; i < COUNT(offsets); i++)
        check_round_trip(new_buffer(device, SIZE, HQ_BUFFER_HOST),
                         new_buffer(device, SIZE, HQ_BUFFER_HOST), offsets[i]);
}

CONFORMS(copies_of_wrapped_and_foreign_memory_arrive) {
    static unsigned char bytes[SIZE];
    hq_buffer *wrapped = NULL;
    OK(hq_buffer_wrap(device, bytes, SIZE, HQ_BUFFER_HOST, &wrapped));
    EXPECT(hq_buffer_data(wrapped) == bytes);
    check_round_trip(wrapped, new_buffer(foreign_device(), SIZE, HQ_BUFFER_DEVICE), 64);
}

CONFORMS(wrapped_device_memory_is_used_and_not_freed) {
    hq_buffer *owner = new_buffer(device, 64, HQ_BUFFER_DEVICE);
    hq_buffer *out = new_buffer(device, 64, HQ_BUFFER_HOST);
    hq_buffer *alias = NULL;
    OK(hq_buffer_wrap(device, hq_buffer_native(owner), 64, HQ_BUFFER_DEVICE, &alias));
    OK(hq_queue_fill(queue, alias, 0, 9, 32));
    OK(hq_queue_copy(queue, alias, 32, alias, 0, 32));
    hq_buffer_release(alias);
    OK(hq_shutdown(HQ_FOREVER));
    OK(hq_queue_copy(queue, out, 0, owner, 0, 64));
    OK(hq_queue_sync(queue, HQ_FOREVER));
    EXPECT(all_bytes_are(out, 0, 64, 9));
    hq_buffer_release(out);
    hq_buffer_release(owner);
}

static int expect_fives(void *buffer) {
    EXPECT(all_bytes_are(buffer, 0, SIZE, 5));
    return 0;
}

CONFORMS(host_work_follows_device_work) {
    hq_buffer *on_device = new_buffer(device, SIZE, HQ_BUFFER_DEVICE);
    hq_buffer *first = new_buffer(device, SIZE, HQ_BUFFER_HOST);
    hq_buffer *second = new_buffer(device, SIZE, HQ_BUFFER_HOST);
    OK(hq_queue_fill(queue, on_device, 0, 5, SIZE));
    OK(hq_queue_copy(queue, first, 0, on_device, 0, SIZE));
    OK(hq_queue_submit(queue, expect_fives, first));
    OK(hq_queue_fill(queue, on_device, 0, 6, SIZE));
    OK(hq_queue_copy(queue, first, 0, on_device, 0, SIZE));
    OK(hq_queue_copy(queue, second, 0, first, 0, SIZE));
    OK(hq_queue_copy(queue, first, 0, on_device, 0, SIZE));
    OK(hq_queue_fill(queue, first, 0, 7, SIZE));
    OK(hq_queue_sync(queue, HQ_FOREVER));
    EXPECT(all_bytes_are(second, 0, SIZE, 6) && all_bytes_are(first, 0, SIZE, 7));
    hq_buffer_release(second);
    hq_buffer_release(first);
    hq_buffer_release(on_device);
}

CONFORMS(a_wait_orders_device_work) {
    enum { PART = 1 << 14, ROUNDS = 100 };
    hq_buffer *shared = new_buffer(device, PART, HQ_BUFFER_DEVICE);
    hq_buffer *log = new_buffer(device, (size_t)PART * ROUNDS, HQ_BUFFER_HOST);
    for (size_t round = 0; round < ROUNDS; round++) {
        OK(hq_queue_wait_event(peer, later));
        OK(hq_queue_fill(peer, shared, 0, (uint8_t)round, PART));
        OK(hq_event_record(event, peer));
        OK(hq_queue_wait_event(queue, event));
        OK(hq_queue_copy(queue, log, round * PART, shared, 0, PART));
        OK(hq_event_record(later, queue));
    }
    OK(hq_event_sync(later, HQ_FOREVER));
    OK(hq_event_query(event));
    for (size_t round = 0; round < ROUNDS; round++)
        EXPECT(all_bytes_are(log, round * PART, PART, (unsigned)round));
    hq_buffer_release(log);
    hq_buffer_release(shared);
}

TEST(copies_keep_their_buffers_alive) {
    hq_buffer *in = new_buffer(device, SIZE, HQ_BUFFER_HOST);
    hq_buffer *between = new_buffer(device, SIZE, HQ_BUFFER_DEVICE);
    hq_buffer *out = new_buffer(device, SIZE, HQ_BUFFER_HOST);
    hq_promise *promise = hold_back(peer);
    OK(hq_queue_fill(peer, in, 0, 5, SIZE));
    OK(hq_queue_copy(peer, between, 0, in, 0, SIZE));
    OK(hq_queue_copy(peer, out, 0, between, 0, SIZE));
    hq_buffer_release(in);
    hq_buffer_release(between);
    IS(hq_queue_sync(peer, MILLISECOND), HQ_ERR_TIMEOUT);
    hq_promise_complete(promise, 0);
    OK(hq_queue_sync(peer, HQ_FOREVER));
    expect_fives(out);
    hq_buffer_release(out);
}

static int touch(void *bytes) {
    memset(bytes, 1, SIZE);
    return 0;
}

TEST_EACH(keep_holds_a_buffer_for_the_work_so_far, 2) {
    hq_buffer *buffer = new_buffer(device, SIZE, HQ_BUFFER_HOST);
    hq_promise *promise = hold_back(peer);
    OK(hq_queue_submit(peer, touch, hq_buffer_data(buffer)));
    if (variant)
        OK(hq_event_record(event, peer));
    OK(hq_queue_keep(peer, buffer));
    hq_buffer_release(buffer);
    IS(hq_queue_sync(peer, MILLISECOND), HQ_ERR_TIMEOUT);
    hq_promise_complete(promise, 0);
    OK(hq_queue_sync(peer, HQ_FOREVER));
}

CONFORMS(running_out_of_memory_leaves_the_queue_usable) {
    hq_buffer *buffer = NULL;
    FAILS(hq_buffer_create(device, SIZE_MAX - 1, HQ_BUFFER_DEVICE, &buffer), HQ_ERR_NO_MEMORY,
          "bytes");
    EXPECT(buffer == NULL);
    check_round_trip(new_buffer(device, SIZE, HQ_BUFFER_HOST),
                     new_buffer(device, SIZE, HQ_BUFFER_HOST), 64);
}

TEST(a_size_that_no_allocation_can_have_is_refused_alike) {
    for (unsigned flags = HQ_BUFFER_DEVICE; flags <= HQ_BUFFER_HOST; flags++) {
        hq_buffer *none = NULL;
        FAILS(hq_buffer_create(device, SIZE_MAX - 1, flags, &none), HQ_ERR_NO_MEMORY,
              "more than any");
    }
}
