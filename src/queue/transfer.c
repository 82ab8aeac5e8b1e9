/* Copies and fills. */
#include "queue/append.h"
#include "queue/submit.h"

#include <hq/buffer.h>

#include <stdlib.h>
#include <string.h>

enum { FILL_PATTERN_SIZE = 1 << 20 };

typedef struct {
    hq_buffer *dst;
    hq_buffer *src; /* NULL in a fill */
    size_t dst_offset;
    size_t src_offset;
    size_t size;
    uint8_t value;
} transfer;

typedef struct {
    hqi_op op;
    transfer what;
    hq_buffer *held[2]; /* owned */
} transfer_op;

static char *address(const hq_buffer *buffer, size_t offset) {
    return (char *)buffer->memory.native + offset;
}

static bool is_all_on_host(const transfer *t) {
    return t->dst->memory.host && (!t->src || t->src->memory.host);
}

static hq_status copy_now(const hqi_scope *scope, hq_backend_place dst, hq_backend_place src,
                          size_t size) {
    if (scope->table->copy)
        return scope->table->copy(scope->site, dst, src, size);
    HQI_TRY(scope->table->copy_async(scope->site, dst, src, size));
    return scope->table->stream_sync(scope->site);
}

static hq_status fill_now(const hqi_scope *scope, const transfer *t) {
    const size_t piece = hqi_min(t->size, FILL_PATTERN_SIZE);
    char *pattern = malloc(piece);
    if (!pattern)
        return HQI_OUT_OF_MEMORY("the pattern");
    memset(pattern, t->value, piece);
    hq_status status = HQ_OK;
    for (size_t done = 0; done < t->size && status == HQ_OK; done += piece)
        status = copy_now(scope, hqi_buffer_place(t->dst, t->dst_offset + done),
                          (hq_backend_place){pattern, 0, true}, hqi_min(piece, t->size - done));
    free(pattern);
    return status;
}

static hq_status ask_runtime(hq_queue *queue, const transfer *t, bool async) {
    hqi_scope scope;
    HQI_TRY(hqi_scope_enter(&scope, queue->device, &queue->stream->site));
    const hq_backend_place dst = hqi_buffer_place(t->dst, t->dst_offset);
    hq_status status = HQ_OK;
    if (t->src) {
        const hq_backend_place src = hqi_buffer_place(t->src, t->src_offset);
        status = async ? scope.table->copy_async(scope.site, dst, src, t->size)
                       : copy_now(&scope, dst, src, t->size);
    } else {
        status = async ? scope.table->fill_async(scope.site, dst, t->value, t->size)
                       : fill_now(&scope, t);
    }
    hqi_scope_leave(&scope);
    return status;
}

static hqi_step end_transfer(const hqi_op *op) {
    hq_buffer_release(((const transfer_op *)op)->held[0]);
    hq_buffer_release(((const transfer_op *)op)->held[1]);
    return HQI_STEP_DONE;
}

static hqi_step step_on_host(hqi_timeline *timeline, hqi_op *op, hqi_wakeups *wakeups) {
    (void)wakeups;
    hq_queue *queue = hqi_queue_of(timeline);
    const transfer *t = &((transfer_op *)op)->what;
    if (hqi_queue_skips(queue, NULL, NULL))
        return end_transfer(op);
    const uint64_t started_ns = hqi_queue_trace_start();
    if (!is_all_on_host(t))
        hqi_queue_fail(queue, ask_runtime(queue, t, false), t->src ? "a copy" : "a fill");
    else if (t->src)
        hqi_copy_in_sight(address(t->dst, t->dst_offset), address(t->src, t->src_offset), t->size);
    else
        hqi_fill_in_sight(address(t->dst, t->dst_offset), t->value, t->size);
    hqi_queue_trace_end(queue, started_ns, t->src ? "copy" : "fill");
    return end_transfer(op);
}

static hqi_step step_on_stream(hqi_timeline *timeline, hqi_op *op, hqi_wakeups *wakeups) {
    (void)wakeups;
    hq_queue *queue = hqi_queue_of(timeline);
    const transfer *t = &((transfer_op *)op)->what;
    hqi_stream_count_work(queue->stream);
    if (!hqi_queue_skips(queue, NULL, NULL))
        hqi_queue_fail(queue, ask_runtime(queue, t, true), t->src ? "a copy" : "a fill");
    return end_transfer(op);
}

/* Whether the vendor's asynchronous copy can take this end without blocking its caller. */
static bool suits_async_copy(const hqi_stream *stream, const hq_buffer *buffer, size_t offset) {
    const hq_backend_site *site = &stream->site;
    const bool pinned = hqi_buffer_is_pinned_for(buffer, stream);
    return ((uintptr_t)buffer->memory.native + offset) % site->copy_alignment == 0 &&
           (!buffer->memory.host || pinned || (site->traits & HQ_BACKEND_PAGEABLE_ASYNC));
}

static bool goes_on_stream(const hqi_stream *stream, const transfer *t) {
    if (!t->src)
        return hqi_stream_table(stream)->fill_async != NULL;
    return !(stream->site.traits & HQ_BACKEND_NO_ASYNC_COPY) &&
           suits_async_copy(stream, t->dst, t->dst_offset) &&
           suits_async_copy(stream, t->src, t->src_offset);
}

static hq_status submit(hq_queue *queue, const transfer *t) {
    static const char activity[] = "has run a copy or fill";
    static const hqi_op_type on_host = {sizeof(transfer_op), HQI_OP_HOST, activity, step_on_host,
                                        0};
    static const hqi_op_type in_vendor = {sizeof(transfer_op), HQI_OP_VENDOR, activity,
                                          step_on_host, 0};
    static const hqi_op_type on_stream = {sizeof(transfer_op), HQI_OP_ISSUE, activity,
                                          step_on_stream, 0};
    if (t->size == 0)
        return queue->blocking ? hq_queue_sync(queue, HQ_FOREVER) : hqi_check_process();
    const hqi_use uses[] = {{t->dst, HQ_WRITE, hqi_extent_of(t->dst_offset, t->size)},
                            {t->src, HQ_READ, hqi_extent_of(t->src_offset, t->size)}};
    const hqi_work work = {.type = is_all_on_host(t)                  ? &on_host
                                   : goes_on_stream(queue->stream, t) ? &on_stream
                                                                      : &in_vendor,
                           .size = sizeof(transfer_op),
                           .name = t->src ? "copy" : "fill",
                           .uses = uses,
                           .use_count = t->src ? 2 : 1};
    hqi_submission submission;
    HQI_TRY(hqi_submit_begin(queue, &submission, work));
    transfer_op *op = (transfer_op *)hqi_timeline_slot(&queue->timeline);
    op->what = *t;
    op->held[0] = hqi_buffer_hold(t->dst);
    op->held[1] = t->src ? hqi_buffer_hold(t->src) : NULL;
    return hqi_submit_commit(queue, &submission);
}

static hq_status check_end(hq_queue *queue, const char *end, const hq_buffer *buffer, size_t offset,
                           size_t size) {
    if (offset > buffer->size || size > buffer->size - offset)
        return HQI_ERROR(HQ_ERR_INVALID,
                         "%zu bytes at offset %zu are out of bounds: the %s has %zu bytes", size,
                         offset, end, buffer->size);
    if (!buffer->memory.host && buffer->device != queue->device)
        return HQI_ERROR(HQ_ERR_WRONG_DEVICE,
                         "the %s is memory of %s but %s is on %s; go through a host buffer", end,
                         buffer->device->name, hqi_timeline_label(&queue->timeline).text,
                         queue->device->name);
    return HQ_OK;
}

static bool overlaps(const transfer *t) {
    const hq_backend_memory *dst = &t->dst->memory;
    const hq_backend_memory *src = &t->src->memory;
    /* Device memory may be a handle, which says nothing about any other allocation. */
    if (dst->host != src->host || (!dst->host && dst->native != src->native))
        return false;
    const uintptr_t to = (uintptr_t)dst->native + t->dst_offset;
    const uintptr_t from = (uintptr_t)src->native + t->src_offset;
    return (to > from ? to - from : from - to) < t->size;
}

hq_status hq_queue_copy(hq_queue *queue, hq_buffer *dst, size_t dst_offset, hq_buffer *src,
                        size_t src_offset, size_t size) {
    HQI_REQUIRE(queue);
    HQI_REQUIRE(dst);
    HQI_REQUIRE(src);
    HQI_TRY(check_end(queue, "destination", dst, dst_offset, size));
    HQI_TRY(check_end(queue, "source", src, src_offset, size));
    const transfer t = {dst, src, dst_offset, src_offset, size, 0};
    if (overlaps(&t))
        return HQI_ERROR(HQ_ERR_INVALID, "the source and the destination of a copy overlap");
    return submit(queue, &t);
}

hq_status hq_queue_fill(hq_queue *queue, hq_buffer *dst, size_t offset, uint8_t value,
                        size_t size) {
    HQI_REQUIRE(queue);
    HQI_REQUIRE(dst);
    HQI_TRY(check_end(queue, "destination", dst, offset, size));
    return submit(queue, &(transfer){dst, NULL, offset, 0, size, value});
}
