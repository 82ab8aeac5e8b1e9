/* 2-D copies, and copies and fills on a queue of another device. */
#include "conformance.h"
#include "rects.h"

#define INVALID(call, text) FAILS(call, HQ_ERR_INVALID, text)

static const rect_case shapes[] = {
    {64, 256, 128, 192, 64, 5}, /* aligned */
    {64, 128, 0, 64, 4, 100},   /* a column, of more rows than a caller issues one by one */
    {7, 40, 30, 13, 9, 6},      /* nothing aligned, and a start beyond the first pitch */
    {64, 100, 64, 128, 64, 3},  /* only the first rows aligned */
    {0, 24, 0, 24, 24, 10},     /* no gaps */
    {5, 8, 0, 300, 8, 7}};      /* packs */

CONFORMS(rectangles_arrive_between_all_kinds_of_memory) {
    for (size_t i = 0; i < COUNT(shapes); i++) {
        for (memory_kind to = 0; to < MEMORY_KINDS; to++) {
            for (memory_kind from = 0; from < MEMORY_KINDS; from++)
                check_copy(queue, (copy_end){device, to}, (copy_end){device, from}, shapes[i]);
        }
    }
}

CONFORMS(interleaved_rows_of_one_buffer_do_not_overlap) {
    static const rect_case interleaved[] = {{4, 64, 0, 64, 4, 9},
                                            {64, 128, 0, 128, 64, 9},
                                            {60, 64, 8, 64, 8, 9},
                                            {64, 256, 0, 128, 8, 9}};
    for (size_t i = 0; i < COUNT(interleaved); i++) {
        check_copy_within(queue, (copy_end){device, ON_DEVICE}, interleaved[i]);
        check_copy_within(queue, (copy_end){device, PINNED}, interleaved[i]);
    }
}

CONFORMS(a_queue_of_another_device_copies_and_fills) {
    hq_queue *foreign = new_queue(foreign_device(), blocking ? HQ_QUEUE_BLOCKING : 0);
    for (memory_kind kind = 0; kind < MEMORY_KINDS; kind++) {
        for (size_t i = 0; i < COUNT(shapes); i++) {
            check_copy(foreign, (copy_end){device, ON_DEVICE}, (copy_end){device, kind}, shapes[i]);
            check_copy(foreign, (copy_end){device, kind}, (copy_end){device, ON_DEVICE}, shapes[i]);
        }
    }
    hq_buffer *on_device = new_buffer(device, 100, HQ_BUFFER_DEVICE);
    hq_buffer *out = new_buffer(foreign_device(), 100, HQ_BUFFER_HOST);
    OK(hq_queue_fill(foreign, on_device, 0, 1, 100));
    OK(hq_queue_fill(foreign, on_device, 3, 2, 90));
    OK(hq_queue_copy(foreign, out, 0, on_device, 0, 100));
    hq_buffer_release(on_device);
    if (!blocking)
        OK(hq_queue_sync(foreign, HQ_FOREVER));
    EXPECT(all_bytes_are(out, 0, 3, 1) && all_bytes_are(out, 3, 90, 2) &&
           all_bytes_are(out, 93, 7, 1));
    hq_buffer_release(out);
    hq_queue_release(foreign);
}

TEST_EACH(a_rectangle_waits_its_turn_and_is_skipped_after_a_failure, 2) {
    hq_buffer *in = new_buffer(device, 8192, HQ_BUFFER_DEVICE);
    hq_buffer *out = new_buffer(device, 8192, HQ_BUFFER_HOST);
    memset(hq_buffer_data(out), 0, 8192);
    OK(hq_queue_fill(peer, in, 0, 5, 8192));
    hq_promise *promise = hold_back(peer);
    OK(hq_queue_copy_2d(peer, out, 0, 64, in, 0, 64, 32, 128));
    hq_buffer_release(in);
    IS(hq_queue_query(peer), HQ_NOT_READY);
    EXPECT(all_bytes_are(out, 0, 8192, 0));
    hq_promise_complete(promise, variant);
    IS(hq_queue_sync(peer, HQ_FOREVER), variant ? HQ_ERR_TASK : HQ_OK);
    EXPECT(all_bytes_are(out, 8128, 32, variant ? 0 : 5) && all_bytes_are(out, 8160, 32, 0));
    hq_buffer_release(out);
}

CONFORMS(bad_rectangles_are_refused_with_their_cause) {
    const size_t half = SIZE_MAX / 2 + 1;
    hq_buffer *a = new_buffer(device, 100, HQ_BUFFER_DEVICE);
    hq_buffer *b = new_buffer(device, 200, HQ_BUFFER_HOST);
    INVALID(hq_queue_copy_2d(NULL, a, 0, 8, b, 0, 8, 4, 2), "queue is NULL");
    INVALID(hq_queue_copy_2d(queue, NULL, 0, 8, b, 0, 8, 4, 2), "dst is NULL");
    INVALID(hq_queue_copy_2d(queue, a, 0, 8, NULL, 0, 8, 4, 2), "src is NULL");
    INVALID(hq_queue_copy_2d(queue, a, 0, 3, b, 0, 8, 4, 2), "destination's pitch of 3");
    INVALID(hq_queue_copy_2d(queue, a, 0, 8, b, 0, 0, 4, 2), "source's pitch of 0");
    INVALID(hq_queue_copy_2d(queue, a, 7, 10, b, 0, 8, 4, 10), "end at 101, and the destination");
    INVALID(hq_queue_copy_2d(queue, a, 0, 4, b, 0, 22, 4, 10), "the source has 200");
    INVALID(hq_queue_copy_2d(queue, a, 0, half, b, 0, 8, 4, 3), "overflow");
    INVALID(hq_queue_copy_2d(queue, a, 0, 8, b, 0, SIZE_MAX, 4, 2), "overflow");
    INVALID(hq_queue_copy_2d(queue, a, SIZE_MAX - 5, 8, b, 0, 8, 4, 2), "overflow");
    INVALID(hq_queue_copy_2d(queue, a, 0, 2, b, 0, 2, 2, half + 1), "overflow");
    INVALID(hq_queue_copy_2d(queue, a, 101, 8, b, 0, 8, 4, 0), "out of bounds");
    INVALID(hq_queue_copy_2d(queue, a, 3, 10, a, 0, 10, 4, 5), "1 bytes at offset 3");
    INVALID(hq_queue_copy_2d(queue, b, 4, 20, b, 0, 11, 4, 5), "overlap");
    OK(hq_queue_copy_2d(queue, a, 100, 0, b, 200, 0, 4, 0));
    OK(hq_queue_copy_2d(queue, a, 0, SIZE_MAX, a, 0, 1, 0, SIZE_MAX));
    OK(hq_queue_query(queue));
    OK(hq_queue_copy_2d(queue, b, 0, 0, b, 100, SIZE_MAX, 100, 1)); /* one row needs no pitch */
    hq_buffer_release(b);
    hq_buffer_release(a);
}
