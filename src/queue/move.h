/* A copy or fill, and the vendor calls that carry it out on one stream. */
#pragma once

#include "memory/buffer.h"

/* It is never empty. With one row, both pitches are the width. */
typedef struct hqi_move {
    hq_buffer *dst;
    hq_buffer *src; /* NULL in a fill, which has one row */
    size_t dst_offset;
    size_t src_offset;
    hq_backend_rect rect;
    uint8_t value; /* of a fill */
} hqi_move;

/* The device whose memory the buffer is; NULL for host memory, and for no buffer. */
static inline hq_device *hqi_move_home(const hq_buffer *buffer) {
    return buffer && !buffer->memory.host ? buffer->device : NULL;
}

/* Makes one row of rows that lie end to end on both sides. */
static inline hq_backend_rect hqi_rect_simplify(hq_backend_rect rect) {
    if (rect.rows > 1 && (rect.dst_pitch != rect.width || rect.src_pitch != rect.width))
        return rect;
    const size_t size = rect.width * rect.rows;
    return (hq_backend_rect){size, 1, size, size, rect.with_peer};
}

/* With no device memory at either end. */
void hqi_move_on_host(const hqi_move *move);

/* The rest is for a move with device memory, all of which the stream's device can reach. */

/* Whether it can be enqueued behind other work without waiting for that. */
bool hqi_move_is_async(const hqi_stream *stream, const hqi_move *move);

/* For such a move. Makes one vendor call, or gives HQ_NOT_READY if it has to go row by row. */
hq_status hqi_move_enqueue(const hqi_stream *stream, const hqi_move *move);
hq_status hqi_move_enqueue_rows(const hqi_stream *stream, const hqi_move *move);

/* For any move, on an idle stream; may block. Sets `*pending` if the stream has to be awaited,
 * which may be so after a failure too. */
hq_status hqi_move_start(const hqi_stream *stream, const hqi_move *move, bool *pending);

/* Returns once the runtime no longer touches the memory of the moves that were started. An error in
 * `so_far` is the result, and stays the thread's last error. */
hq_status hqi_move_await(const hqi_stream *stream, hq_status so_far);

/* Both. */
hq_status hqi_move_run(const hqi_stream *stream, const hqi_move *move);

/* From the stream's device to another of its back end, by `copy_to_peer`; blocks. HQ_NOT_READY if
 * the move has to be made in another way. */
hq_status hqi_move_to_peer(const hqi_stream *stream, const hqi_move *move);
