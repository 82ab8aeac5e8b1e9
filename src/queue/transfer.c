/* Copies and fills as operations of a queue: checking them, and choosing who makes them. */
#include "dev/peers.h"
#include "queue/append.h"
#include "queue/move.h"
#include "queue/route.h"
#include "queue/submit.h"

#include <hq/buffer.h>

/* More calls than this may fill the driver's queue, and the driver then blocks its caller. */
enum { FEW_ROWS = 64 };

typedef struct {
    hqi_op op;
    hqi_move move;
    hq_buffer *held[2]; /* owned */
} transfer_op;

typedef struct {
    transfer_op transfer;
    hqi_cargo cargo;
} routed_op;

static const char activity[] = "has run a copy or fill";

static const hqi_move *move_of(const hqi_op *op) {
    return &((const transfer_op *)op)->move;
}

static const char *name_of(const hqi_move *move) {
    return move->src ? "copy" : "fill";
}

static void fail_unless_ok(hq_queue *queue, const hqi_move *move, hq_status status) {
    hqi_queue_fail(queue, status, move->src ? "a copy" : "a fill");
}

static bool is_all_on_host(const hqi_move *move) {
    return !hqi_move_home(move->dst) && !hqi_move_home(move->src);
}

static hqi_step end_transfer(const hqi_op *op) {
    hq_buffer_release(((const transfer_op *)op)->held[0]);
    hq_buffer_release(((const transfer_op *)op)->held[1]);
    return HQI_STEP_DONE;
}

static hqi_step step_on_host(hqi_timeline *timeline, hqi_op *op, hqi_wakeups *wakeups) {
    (void)wakeups;
    hq_queue *queue = hqi_queue_of(timeline);
    const hqi_move *move = move_of(op);
    if (hqi_queue_skips(queue, NULL, NULL))
        return end_transfer(op);
    const uint64_t started_ns = hqi_queue_trace_start();
    if (is_all_on_host(move))
        hqi_move_on_host(move);
    else
        fail_unless_ok(queue, move, hqi_move_run(queue->stream, move));
    hqi_queue_trace_end(queue, started_ns, name_of(move));
    return end_transfer(op);
}

static hqi_step step_row_by_row(hqi_timeline *timeline, hqi_op *op, hqi_wakeups *wakeups) {
    (void)wakeups;
    hq_queue *queue = hqi_queue_of(timeline);
    if (!hqi_queue_skips(queue, NULL, NULL))
        fail_unless_ok(queue, move_of(op), hqi_move_enqueue_rows(queue->stream, move_of(op)));
    return end_transfer(op);
}

static hqi_step step_on_stream(hqi_timeline *timeline, hqi_op *op, hqi_wakeups *wakeups) {
    static const hqi_op_type for_an_issuer = {sizeof(transfer_op), HQI_OP_VENDOR, activity,
                                              step_row_by_row, 0};
    hq_queue *queue = hqi_queue_of(timeline);
    const hqi_move *move = move_of(op);
    hqi_stream_count_work(queue->stream, timeline);
    if (hqi_queue_skips(queue, NULL, NULL))
        return end_transfer(op);
    const hq_status status = hqi_move_enqueue(queue->stream, move);
    if (status != HQ_NOT_READY) {
        fail_unless_ok(queue, move, status);
        return end_transfer(op);
    }
    if (move->rect.rows <= FEW_ROWS)
        return step_row_by_row(timeline, op, wakeups);
    atomic_store(&op->type, &for_an_issuer);
    hqi_timeline_resume(timeline, wakeups);
    return HQI_STEP_PARKED;
}

static hqi_step step_delivered(hqi_timeline *timeline, hqi_op *op, hqi_wakeups *wakeups) {
    (void)timeline;
    (void)wakeups;
    /* At exit the route may not have been able to wait for the driver. */
    return hqi_exiting() ? HQI_STEP_DONE : end_transfer(op);
}

static hqi_step step_by_route(hqi_timeline *timeline, hqi_op *op, hqi_wakeups *wakeups) {
    static const hqi_op_type delivered = {sizeof(routed_op), HQI_OP_LIGHT, NULL, step_delivered, 0};
    (void)wakeups;
    hq_queue *queue = hqi_queue_of(timeline);
    if (hqi_queue_skips(queue, NULL, NULL))
        return end_transfer(op);
    hqi_cargo *cargo = &((routed_op *)op)->cargo;
    *cargo = (hqi_cargo){.queue = queue, .move = move_of(op)};
    atomic_store(&op->type, &delivered);
    hqi_timeline_show_activity(timeline, "has run a copy or fill on another device");
    const hq_status status = hqi_route_send(cargo);
    if (status == HQ_OK)
        return HQI_STEP_PARKED;
    fail_unless_ok(queue, move_of(op), status);
    return end_transfer(op);
}

/* Whether the queue's stream can make a move that has device memory. Notes if that takes a peer. */
static bool is_within_reach(const hq_queue *queue, hqi_move *move) {
    const hq_device *to = hqi_move_home(move->dst);
    const hq_device *from = hqi_move_home(move->src);
    if (to != queue->device && from != queue->device)
        return false;
    const hq_device *other = to == queue->device ? from : to;
    if (!other || other == queue->device)
        return true;
    move->rect.with_peer = hqi_peers_connect(queue->device, other);
    return move->rect.with_peer;
}

static const hqi_op_type *choose_type(const hq_queue *queue, hqi_move *move) {
    static const hqi_op_type on_host = {sizeof(transfer_op), HQI_OP_HOST, activity, step_on_host,
                                        0};
    static const hqi_op_type in_vendor = {sizeof(transfer_op), HQI_OP_VENDOR, activity,
                                          step_on_host, 0};
    static const hqi_op_type on_stream = {sizeof(transfer_op), HQI_OP_ISSUE, activity,
                                          step_on_stream, 0};
    static const hqi_op_type by_route = {sizeof(routed_op), HQI_OP_LIGHT, NULL, step_by_route, 0};
    /* If it is skipped, its step releases the buffers, and any thread may take a light step. */
    static const hqi_op_type by_route_with_user_code = {sizeof(routed_op), HQI_OP_VENDOR, activity,
                                                        step_by_route, 0};
    if (is_all_on_host(move))
        return &on_host;
    if (!is_within_reach(queue, move))
        return move->dst->release || (move->src && move->src->release) ? &by_route_with_user_code
                                                                       : &by_route;
    return hqi_move_is_async(queue->stream, move) ? &on_stream : &in_vendor;
}

static hqi_extent dst_extent(const hqi_move *move) {
    return (hqi_extent){move->dst_offset, move->rect.width, move->rect.dst_pitch, move->rect.rows};
}

static hqi_extent src_extent(const hqi_move *move) {
    return (hqi_extent){move->src_offset, move->rect.width, move->rect.src_pitch, move->rect.rows};
}

static hq_status check_fork(const hq_queue *queue, const hq_buffer *buffer) {
    const hq_device *home = hqi_move_home(buffer);
    return home && home != queue->device ? hqi_device_check_process(home) : HQ_OK;
}

static hq_status submit(hq_queue *queue, hqi_move *move) {
    if (move->rect.width == 0)
        return queue->blocking ? hq_queue_sync(queue, HQ_FOREVER) : hqi_check_process();
    HQI_TRY(check_fork(queue, move->dst));
    HQI_TRY(check_fork(queue, move->src));
    const hqi_op_type *type = choose_type(queue, move);
    const hqi_use uses[] = {{move->dst, HQ_WRITE, dst_extent(move)},
                            {move->src, HQ_READ, src_extent(move)}};
    const hqi_work work = {.type = type,
                           .size = type->size,
                           .name = name_of(move),
                           .uses = uses,
                           .use_count = move->src ? 2 : 1};
    hqi_submission submission;
    HQI_TRY(hqi_submit_begin(queue, &submission, work));
    transfer_op *op = (transfer_op *)hqi_timeline_slot(&queue->timeline);
    op->move = *move;
    op->held[0] = hqi_buffer_hold(move->dst);
    op->held[1] = move->src ? hqi_buffer_hold(move->src) : NULL;
    return hqi_submit_commit(queue, &submission);
}

static hq_status check_range(const char *end, const hq_buffer *buffer, size_t offset, size_t size) {
    if (offset > buffer->size || size > buffer->size - offset)
        return HQI_ERROR(HQ_ERR_INVALID,
                         "%zu bytes at offset %zu are out of bounds: the %s has %zu bytes", size,
                         offset, end, buffer->size);
    return HQ_OK;
}

static hq_status check_end(const char *end, const hq_buffer *buffer, hqi_extent extent) {
    if (hqi_extent_is_empty(extent) || extent.rows == 1)
        return check_range(end, buffer, extent.start, extent.rows ? extent.width : 0);
    if (extent.pitch < extent.width)
        return HQI_ERROR(HQ_ERR_INVALID,
                         "the %s's pitch of %zu bytes is less than the width of %zu, so its rows "
                         "would overlap",
                         end, extent.pitch, extent.width);
    size_t reach = 0;
    if (__builtin_mul_overflow(extent.rows - 1, extent.pitch, &reach) ||
        __builtin_add_overflow(reach, extent.width, &reach) ||
        __builtin_add_overflow(reach, extent.start, &reach))
        return HQI_ERROR(HQ_ERR_INVALID,
                         "%zu rows with a pitch of %zu at offset %zu overflow a size, and so are "
                         "out of bounds: the %s has %zu bytes",
                         extent.rows, extent.pitch, (size_t)extent.start, end, buffer->size);
    if (reach > buffer->size)
        return HQI_ERROR(HQ_ERR_INVALID,
                         "%zu rows of %zu bytes with a pitch of %zu at offset %zu are out of "
                         "bounds: they end at %zu, and the %s has %zu bytes",
                         extent.rows, extent.width, extent.pitch, (size_t)extent.start, reach, end,
                         buffer->size);
    return HQ_OK;
}

static hq_status check_overlap(const hqi_move *move) {
    const hq_backend_memory *dst = &move->dst->memory;
    const hq_backend_memory *src = &move->src->memory;
    /* Device memory may be a handle, which says nothing about any other allocation. */
    if (hqi_move_home(move->dst) != hqi_move_home(move->src) ||
        (!dst->host && dst->native != src->native))
        return HQ_OK;
    hqi_extent to = dst_extent(move);
    hqi_extent from = src_extent(move);
    const uintptr_t base = dst->host ? (uintptr_t)dst->native : 0;
    to.start += base;
    from.start += src->host ? (uintptr_t)src->native : 0;
    const hqi_extent shared = hqi_extents_meet(to, from);
    if (hqi_extent_is_empty(shared))
        return HQ_OK;
    return HQI_ERROR(HQ_ERR_INVALID,
                     "the source and the destination of a copy overlap, first in %zu bytes at "
                     "offset %zu of the destination",
                     shared.width, (size_t)(shared.start - base));
}

static hq_status copy(hq_queue *queue, hqi_move *move) {
    HQI_TRY(check_end("destination", move->dst, dst_extent(move)));
    HQI_TRY(check_end("source", move->src, src_extent(move)));
    if (move->rect.width == 0)
        move->rect.rows = 1;
    move->rect = hqi_rect_simplify(move->rect);
    HQI_TRY(check_overlap(move));
    return submit(queue, move);
}

hq_status hq_queue_copy(hq_queue *queue, hq_buffer *dst, size_t dst_offset, hq_buffer *src,
                        size_t src_offset, size_t size) {
    HQI_REQUIRE(queue);
    HQI_REQUIRE(dst);
    HQI_REQUIRE(src);
    return copy(queue,
                &(hqi_move){dst, src, dst_offset, src_offset, {size, 1, size, size, false}, 0});
}

hq_status hq_queue_copy_2d(hq_queue *queue, hq_buffer *dst, size_t dst_offset, size_t dst_pitch,
                           hq_buffer *src, size_t src_offset, size_t src_pitch, size_t width,
                           size_t rows) {
    HQI_REQUIRE(queue);
    HQI_REQUIRE(dst);
    HQI_REQUIRE(src);
    const hq_backend_rect rect = {width, rows, dst_pitch, src_pitch, false};
    return copy(queue, &(hqi_move){dst, src, dst_offset, src_offset, rect, 0});
}

hq_status hq_queue_fill(hq_queue *queue, hq_buffer *dst, size_t offset, uint8_t value,
                        size_t size) {
    HQI_REQUIRE(queue);
    HQI_REQUIRE(dst);
    HQI_TRY(check_range("destination", dst, offset, size));
    return submit(queue, &(hqi_move){dst, NULL, offset, 0, {size, 1, size, size, false}, value});
}
