#include "queue/ferry.h"

#include "base/deadline.h"
#include "base/spin.h"
#include "dev/peers.h"
#include "memory/cache.h"

/* Large enough that the calls per piece cost little beside its transfer. */
#define PIECE_SIZE ((size_t)2 << 20)

/* One direction of one piece. With no `move.dst` there is none. */
typedef struct {
    const hqi_stream *stream;
    hqi_move move;
    bool pending;
} leg;

static hq_status start(leg *self) {
    return self->move.dst ? hqi_move_start(self->stream, &self->move, &self->pending) : HQ_OK;
}

/* As far as the stream can be asked. A vendor's own wait may spin while the device is busy. */
static hq_status poll_until_idle(const hqi_stream *stream) {
    hq_status status = HQ_OK;
    const uint64_t started_ns = uv_hrtime();
    for (hqi_spin spin = {0}; hqi_stream_table(stream)->stream_query;) {
        HQI_CALL(status, stream->device, stream_query, &stream->site);
        if (status != HQ_NOT_READY)
            break;
        if (!hqi_spin_briefly_timed(&spin))
            hqi_nap(hqi_poll_interval(started_ns));
    }
    return status;
}

static hq_status finish(const leg *self, hq_status so_far) {
    if (!self->pending)
        return so_far;
    return hqi_move_await(self->stream, so_far == HQ_OK ? poll_until_idle(self->stream) : so_far);
}

static hq_status carry_directly(const hqi_stream *stream, const hqi_move *move) {
    leg only = {stream, *move, false};
    const hq_status status = start(&only);
    return finish(&only, status);
}

static hq_status need_stream(hq_device *device, hqi_stream **stream) {
    return *stream ? HQ_OK : hqi_stream_create(device, HQI_STREAM_NORMAL, NULL, stream);
}

static bool gains_from_pinning(const hqi_stream *stream) {
    return !(stream->site.traits & (HQ_BACKEND_PAGEABLE_ASYNC | HQ_BACKEND_NO_ASYNC_COPY));
}

static hq_status create_staging(hq_device *device, size_t size, hq_buffer **out) {
    HQI_TRY(hq_buffer_create(device, size, HQ_BUFFER_HOST, out));
    hqi_cache_count_out(*out);
    return HQ_OK;
}

static hq_status need_staging(hqi_ferry *ferry) {
    const hqi_stream *owner = gains_from_pinning(ferry->near) ? ferry->near : ferry->far;
    if (!ferry->staging)
        HQI_TRY(create_staging(owner->device, 2 * PIECE_SIZE, &ferry->staging));
    if (ferry->bounce || !gains_from_pinning(ferry->far) ||
        hqi_buffer_is_pinned_for(ferry->staging, ferry->far))
        return HQ_OK;
    return create_staging(ferry->far->device, PIECE_SIZE, &ferry->bounce);
}

/* The part of the move that follows its first `done` bytes: whole rows, or some of a wide one. */
static hqi_move piece_at(const hqi_move *move, size_t done) {
    const hq_backend_rect *rect = &move->rect;
    const size_t row = done / rect->width;
    const size_t column = done % rect->width;
    hqi_move piece = *move;
    piece.dst_offset += row * rect->dst_pitch + column;
    piece.src_offset += row * rect->src_pitch + column;
    piece.rect.width = hqi_min(rect->width - column, PIECE_SIZE);
    piece.rect.rows =
        rect->width > PIECE_SIZE ? 1 : hqi_min(rect->rows - row, PIECE_SIZE / rect->width);
    return piece;
}

/* In the staging, rows lie end to end. */
static hqi_move download_of(hqi_move piece, hq_buffer *staging, size_t offset) {
    piece.dst = staging;
    piece.dst_offset = offset;
    piece.rect.dst_pitch = piece.rect.width;
    piece.rect = hqi_rect_simplify(piece.rect);
    return piece;
}

static hqi_move upload_of(hqi_move piece, hq_buffer *staging, size_t offset) {
    piece.src = staging;
    piece.src_offset = offset;
    piece.rect.src_pitch = piece.rect.width;
    piece.rect = hqi_rect_simplify(piece.rect);
    return piece;
}

static hq_status start_upload(const hqi_ferry *ferry, leg *up) {
    hqi_move *move = &up->move;
    if (move->dst && ferry->bounce) {
        const size_t size = move->rect.width * move->rect.rows;
        hqi_move_on_host(&(hqi_move){.dst = ferry->bounce,
                                     .src = move->src,
                                     .src_offset = move->src_offset,
                                     .rect = {size, 1, size, size, false}});
        move->src = ferry->bounce;
        move->src_offset = 0;
    }
    return start(up);
}

/* A leg that does not block starts first, so that the two overlap. */
static hq_status run_both(const hqi_ferry *ferry, leg *down, leg *up) {
    const bool down_first = down->move.dst && hqi_move_is_async(down->stream, &down->move);
    hq_status status = down_first ? start(down) : HQ_OK;
    if (status == HQ_OK)
        status = start_upload(ferry, up);
    if (status == HQ_OK && !down_first)
        status = start(down);
    return finish(up, finish(down, status));
}

/* Each round fetches one piece from the source, and sends the one before it to the destination. */
static hq_status carry_staged(hqi_ferry *ferry, const hqi_move *move) {
    HQI_TRY(need_stream(move->dst->device, &ferry->far));
    HQI_TRY(need_staging(ferry));
    const size_t size = move->rect.width * move->rect.rows;
    hqi_move fetched = {0};
    for (size_t done = 0, half = 0; done < size || fetched.dst; half = PIECE_SIZE - half) {
        leg down = {.stream = ferry->near};
        leg up = {.stream = ferry->far, .move = fetched};
        fetched = (hqi_move){0};
        if (done < size) {
            const hqi_move piece = piece_at(move, done);
            down.move = download_of(piece, ferry->staging, half);
            fetched = upload_of(piece, ferry->staging, half);
            done += piece.rect.width * piece.rect.rows;
        }
        HQI_TRY(run_both(ferry, &down, &up));
    }
    return HQ_OK;
}

hq_status hqi_ferry_carry(hqi_ferry *ferry, const hqi_move *move) {
    hq_device *from = hqi_move_home(move->src);
    hq_device *to = hqi_move_home(move->dst);
    HQI_TRY(need_stream(from ? from : to, &ferry->near));
    if (!from || !to || from == to)
        return carry_directly(ferry->near, move);
    if (hqi_peers_connect(from, to)) {
        hqi_move between = *move;
        between.rect.with_peer = true;
        return carry_directly(ferry->near, &between);
    }
    const hq_status status = hqi_move_to_peer(ferry->near, move);
    return status == HQ_NOT_READY ? carry_staged(ferry, move) : status;
}

void hqi_ferry_clear(hqi_ferry *ferry) {
    if (ferry->near)
        hqi_stream_release(ferry->near);
    if (ferry->far)
        hqi_stream_release(ferry->far);
    hq_buffer_release(ferry->staging);
    hq_buffer_release(ferry->bounce);
    *ferry = (hqi_ferry){0};
}
