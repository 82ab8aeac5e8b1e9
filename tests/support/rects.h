/* Checks a copy against one made byte by byte. */
#pragma once

#include <hq/hq.h>

typedef enum { ON_DEVICE, PINNED, PAGEABLE, MEMORY_KINDS } memory_kind;

typedef struct copy_end {
    hq_device *device;
    memory_kind kind;
} copy_end;

/* With one row, it stands for hq_queue_copy. */
typedef struct rect_case {
    size_t dst_offset;
    size_t dst_pitch;
    size_t src_offset;
    size_t src_pitch;
    size_t width;
    size_t rows;
} rect_case;

hq_status copy_rect(hq_queue *queue, hq_buffer *dst, hq_buffer *src, rect_case shape);

/* On new buffers that end with their last rows. Also checks the bytes that must not change. */
void check_copy(hq_queue *queue, copy_end dst, copy_end src, rect_case shape);

/* The same within one buffer. */
void check_copy_within(hq_queue *queue, copy_end both, rect_case shape);
