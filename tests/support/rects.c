#include "rects.h"

#include "support.h"

/* A buffer under test, and what it should hold. */
typedef struct {
    hq_queue *own; /* blocking, on the buffer's device */
    hq_buffer *buffer;
    unsigned char *pageable;
    unsigned char *expected;
    size_t size;
} subject;

static hq_buffer *wrap(hq_device *device, void *bytes, size_t size) {
    hq_buffer *buffer = NULL;
    OK(hq_buffer_wrap(device, bytes, size, HQ_BUFFER_HOST, &buffer));
    return buffer;
}

static unsigned char *allocate(size_t size) {
    unsigned char *bytes = malloc(size);
    EXPECT(bytes);
    return bytes;
}

static subject make(copy_end end, size_t size) {
    static atomic_uint seeds;
    subject self = {new_queue(end.device, HQ_QUEUE_BLOCKING), NULL, NULL, allocate(size), size};
    if (end.kind == PAGEABLE) {
        self.pageable = allocate(size);
        self.buffer = wrap(end.device, self.pageable, size);
    } else {
        self.buffer =
            new_buffer(end.device, size, end.kind == PINNED ? HQ_BUFFER_HOST : HQ_BUFFER_DEVICE);
    }
    uint32_t state = ++seeds * 2654435761U;
    for (size_t i = 0; i < size; i++) {
        state = state * 1664525U + 1013904223U;
        self.expected[i] = (unsigned char)(state >> 24);
    }
    hq_buffer *initial = wrap(end.device, self.expected, size);
    OK(hq_queue_copy(self.own, self.buffer, 0, initial, 0, size));
    hq_buffer_release(initial);
    return self;
}

static void check_and_free(subject self) {
    hq_buffer *actual = new_buffer(open_device("cpu"), self.size, HQ_BUFFER_HOST);
    OK(hq_queue_copy(self.own, actual, 0, self.buffer, 0, self.size));
    EXPECT(memcmp(hq_buffer_data(actual), self.expected, self.size) == 0);
    hq_buffer_release(actual);
    hq_buffer_release(self.buffer);
    hq_queue_release(self.own);
    free(self.expected);
    free(self.pageable);
}

hq_status copy_rect(hq_queue *queue, hq_buffer *dst, hq_buffer *src, rect_case shape) {
    if (shape.rows == 1)
        return hq_queue_copy(queue, dst, shape.dst_offset, src, shape.src_offset, shape.width);
    return hq_queue_copy_2d(queue, dst, shape.dst_offset, shape.dst_pitch, src, shape.src_offset,
                            shape.src_pitch, shape.width, shape.rows);
}

static void copy_and_model(hq_queue *queue, subject dst, subject src, rect_case shape) {
    OK(copy_rect(queue, dst.buffer, src.buffer, shape));
    OK(hq_queue_sync(queue, HQ_FOREVER));
    for (size_t row = 0; row < shape.rows; row++)
        memcpy(dst.expected + shape.dst_offset + row * shape.dst_pitch,
               src.expected + shape.src_offset + row * shape.src_pitch, shape.width);
}

static size_t dst_size(rect_case shape) {
    return shape.dst_offset + (shape.rows - 1) * shape.dst_pitch + shape.width;
}

static size_t src_size(rect_case shape) {
    return shape.src_offset + (shape.rows - 1) * shape.src_pitch + shape.width;
}

void check_copy(hq_queue *queue, copy_end dst, copy_end src, rect_case shape) {
    const subject to = make(dst, dst_size(shape));
    const subject from = make(src, src_size(shape));
    copy_and_model(queue, to, from, shape);
    check_and_free(to);
    check_and_free(from);
}

void check_copy_within(hq_queue *queue, copy_end both, rect_case shape) {
    const subject self =
        make(both, dst_size(shape) > src_size(shape) ? dst_size(shape) : src_size(shape));
    copy_and_model(queue, self, self, shape);
    check_and_free(self);
}
