#include "queue/move.h"

#include "base/unseen.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { FILL_PATTERN_SIZE = 1 << 20 };

static hq_backend_place dst_row(const hqi_move *move, size_t row) {
    return hqi_buffer_place(move->dst, move->dst_offset + row * move->rect.dst_pitch);
}

static hq_backend_place src_row(const hqi_move *move, size_t row) {
    return hqi_buffer_place(move->src, move->src_offset + row * move->rect.src_pitch);
}

void hqi_move_on_host(const hqi_move *move) {
    for (size_t row = 0; row < move->rect.rows; row++) {
        char *dst = hq_backend_address(dst_row(move, row));
        if (move->src)
            hqi_copy_in_sight(dst, hq_backend_address(src_row(move, row)), move->rect.width);
        else
            hqi_fill_in_sight(dst, move->value, move->rect.width);
    }
}

static bool is_pageable(const hqi_stream *stream, const hq_buffer *buffer) {
    return buffer->memory.host && !(stream->site.traits & HQ_BACKEND_PAGEABLE_ASYNC) &&
           !hqi_buffer_is_pinned_for(buffer, stream);
}

static bool has_pageable_end(const hqi_stream *stream, const hqi_move *move) {
    return is_pageable(stream, move->dst) || is_pageable(stream, move->src);
}

static bool is_aligned(hq_backend_place place, size_t alignment) {
    return ((uintptr_t)place.native + place.offset) % alignment == 0;
}

/* If the first two rows are aligned, all are. */
static bool has_aligned_rows(const hqi_move *move, size_t alignment) {
    bool aligned = true;
    for (size_t row = 0; alignment > 1 && row < hqi_min(move->rect.rows, 2U); row++)
        aligned &=
            is_aligned(dst_row(move, row), alignment) && is_aligned(src_row(move, row), alignment);
    return aligned;
}

bool hqi_move_is_async(const hqi_stream *stream, const hqi_move *move) {
    if (!move->src)
        return hqi_stream_table(stream)->fill_async != NULL;
    return !(stream->site.traits & HQ_BACKEND_NO_ASYNC_COPY) && !has_pageable_end(stream, move) &&
           has_aligned_rows(move, stream->site.copy_alignment);
}

static hq_status enqueue_whole(const hqi_scope *scope, const hqi_move *move) {
    const hq_backend *table = scope->table;
    const hq_backend_place dst = dst_row(move, 0);
    if (!move->src)
        return table->fill_async(scope->site, dst, move->value, move->rect.width);
    if (move->rect.rows == 1)
        return table->copy_async(scope->site, dst, src_row(move, 0), move->rect.width);
    const hq_status status =
        table->copy_2d_async ? table->copy_2d_async(scope->site, dst, src_row(move, 0), &move->rect)
                             : HQ_ERR_UNSUPPORTED;
    return status == HQ_ERR_UNSUPPORTED ? HQ_NOT_READY : status;
}

static hq_status enqueue_rows(const hqi_scope *scope, const hqi_move *move) {
    for (size_t row = 0; row < move->rect.rows; row++)
        HQI_TRY(scope->table->copy_async(scope->site, dst_row(move, row), src_row(move, row),
                                         move->rect.width));
    return HQ_OK;
}

static hq_status in_scope(const hqi_stream *stream, const hqi_move *move,
                          hq_status (*calls)(const hqi_scope *scope, const hqi_move *move)) {
    hqi_scope scope;
    HQI_TRY(hqi_scope_enter(&scope, stream->device, &stream->site));
    const hq_status status = calls(&scope, move);
    hqi_scope_leave(&scope);
    return status;
}

hq_status hqi_move_enqueue(const hqi_stream *stream, const hqi_move *move) {
    return in_scope(stream, move, enqueue_whole);
}

hq_status hqi_move_enqueue_rows(const hqi_stream *stream, const hqi_move *move) {
    return in_scope(stream, move, enqueue_rows);
}

static hq_status sync_stream(const hqi_stream *stream) {
    hq_status status = HQ_OK;
    HQI_CALL(status, stream->device, stream_sync, &stream->site);
    return status;
}

hq_status hqi_move_await(const hqi_stream *stream, hq_status so_far) {
    const hq_status status = so_far == HQ_OK ? sync_stream(stream) : so_far;
    if (status == HQ_OK)
        return HQ_OK;
    const int code = hq_last_error_code();
    char message[HQI_MESSAGE_SIZE];
    snprintf(message, sizeof message, "%s", hq_last_error());
    /* One error may mean only that the call failed, while the work goes on. A second is a fault,
     * which has ended the work. */
    if (sync_stream(stream) != HQ_OK && so_far != HQ_OK)
        sync_stream(stream);
    return hq_backend_fail(status, code, "%s", message);
}

static hq_status copy_now(const hqi_stream *stream, hq_backend_place dst, hq_backend_place src,
                          size_t size) {
    hq_status status = HQ_OK;
    if (hqi_stream_table(stream)->copy) {
        HQI_CALL(status, stream->device, copy, &stream->site, dst, src, size);
        return status;
    }
    HQI_CALL(status, stream->device, copy_async, &stream->site, dst, src, size);
    return hqi_move_await(stream, status);
}

static hq_status fill_now(const hqi_stream *stream, const hqi_move *move) {
    const size_t size = move->rect.width;
    const size_t piece = hqi_min(size, FILL_PATTERN_SIZE);
    char *pattern = malloc(piece);
    if (!pattern)
        return HQI_OUT_OF_MEMORY("the pattern");
    memset(pattern, move->value, piece);
    hq_status status = HQ_OK;
    for (size_t done = 0; done < size && status == HQ_OK; done += piece)
        status = copy_now(stream, hqi_buffer_place(move->dst, move->dst_offset + done),
                          (hq_backend_place){pattern, 0, true}, hqi_min(piece, size - done));
    free(pattern);
    return status;
}

/* A back end with no `copy` takes pageable memory on an idle stream; one that has it may not. */
static bool may_try_rect(const hqi_stream *stream, const hqi_move *move) {
    return move->rect.rows > 1 && !(stream->site.traits & HQ_BACKEND_NO_ASYNC_COPY) &&
           (!hqi_stream_table(stream)->copy || !has_pageable_end(stream, move));
}

hq_status hqi_move_start(const hqi_stream *stream, const hqi_move *move, bool *pending) {
    const bool async = hqi_move_is_async(stream, move);
    if (async || may_try_rect(stream, move)) {
        const hq_status status = hqi_move_enqueue(stream, move);
        *pending = async || status != HQ_NOT_READY;
        if (*pending)
            return status == HQ_NOT_READY ? hqi_move_enqueue_rows(stream, move) : status;
    }
    *pending = false;
    if (!move->src)
        return fill_now(stream, move);
    for (size_t row = 0; row < move->rect.rows; row++)
        HQI_TRY(copy_now(stream, dst_row(move, row), src_row(move, row), move->rect.width));
    return HQ_OK;
}

hq_status hqi_move_run(const hqi_stream *stream, const hqi_move *move) {
    bool pending = false;
    const hq_status status = hqi_move_start(stream, move, &pending);
    return pending ? hqi_move_await(stream, status) : status;
}

static hq_status copy_rows_to_peer(const hqi_scope *scope, const hqi_move *move) {
    hq_status status = HQ_OK;
    for (size_t row = 0; row < move->rect.rows && status == HQ_OK; row++)
        status =
            scope->table->copy_to_peer(scope->site, &move->dst->device->site, dst_row(move, row),
                                       src_row(move, row), move->rect.width);
    return status == HQ_ERR_UNSUPPORTED ? HQ_NOT_READY : status;
}

hq_status hqi_move_to_peer(const hqi_stream *stream, const hqi_move *move) {
    if (move->dst->device->backend != stream->device->backend ||
        !hqi_stream_table(stream)->copy_to_peer)
        return HQ_NOT_READY;
    return in_scope(stream, move, copy_rows_to_peer);
}
