/* Whether two extents meet, as a copy within one buffer shows it, against a look at each byte. */
#include "rects.h"
#include "support.h"

enum { MAX_ROWS = 5, MAX_WIDTH = 3, MAX_PITCH = 9, MAX_OFFSET = 16, SIZE = 64 };

static uint64_t bytes_of(size_t offset, size_t pitch, rect_case shape) {
    uint64_t bytes = 0;
    for (size_t row = 0; row < shape.rows; row++)
        bytes |= ((UINT64_C(1) << shape.width) - 1) << (offset + row * pitch);
    return bytes;
}

static void check_verdict(hq_queue *queue, hq_buffer *dst, hq_buffer *src, rect_case shape) {
    const size_t shift = (size_t)((char *)hq_buffer_data(src) - (char *)hq_buffer_data(dst));
    const uint64_t shared = bytes_of(shape.dst_offset, shape.dst_pitch, shape) &
                            bytes_of(shift + shape.src_offset, shape.src_pitch, shape);
    if (!shared) {
        OK(copy_rect(queue, dst, src, shape));
        return;
    }
    char first[32];
    snprintf(first, sizeof first, "at offset %d of", __builtin_ctzll(shared));
    FAILS(copy_rect(queue, dst, src, shape), HQ_ERR_INVALID, first);
}

/* The second time, the source is another buffer on the same memory. */
TEST_EACH(a_copy_is_refused_exactly_if_its_ends_share_a_byte, 2) {
    static char memory[SIZE];
    hq_device *cpu = open_device("cpu");
    hq_queue *queue = new_queue(cpu, HQ_QUEUE_BLOCKING);
    hq_buffer *whole = NULL;
    hq_buffer *later = NULL;
    OK(hq_buffer_wrap(cpu, memory, SIZE, HQ_BUFFER_HOST, &whole));
    OK(hq_buffer_wrap(cpu, memory + 5, SIZE - 5, HQ_BUFFER_HOST, &later));
    rect_case shape;
    for (shape.rows = 1; shape.rows <= MAX_ROWS; shape.rows++)
        for (shape.width = 1; shape.width <= MAX_WIDTH; shape.width++)
            for (shape.dst_pitch = shape.width; shape.dst_pitch <= MAX_PITCH; shape.dst_pitch++)
                for (shape.src_pitch = shape.width; shape.src_pitch <= MAX_PITCH; shape.src_pitch++)
                    for (size_t offsets = 0; offsets < (size_t)MAX_OFFSET * MAX_OFFSET; offsets++) {
                        shape.dst_offset = offsets / MAX_OFFSET;
                        shape.src_offset = offsets % MAX_OFFSET;
                        check_verdict(queue, whole, variant ? later : whole, shape);
                    }
    hq_buffer_release(later);
    hq_buffer_release(whole);
    hq_queue_release(queue);
}
