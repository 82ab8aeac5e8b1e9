#include "memory/buffer.h"

#include "base/deadline.h"
#include "dev/cpu/cpu.h"
#include "dev/opening.h"
#include "stream/mark.h"
#include "thread/pool.h"

#include <hq/buffer.h>

#include <stdlib.h>

static hq_status allocate_natively(hq_buffer *buffer) {
    hq_device *device = buffer->device;
    const bool host = buffer->memory.host;
    const uint64_t started_ns = uv_hrtime();
    for (;;) {
        bool freeing = atomic_load(&device->frees_under_way) > 0;
        hq_status status = HQ_OK;
        buffer->memory = (hq_backend_memory){.host = host};
        HQI_CALL(status, device, memory_alloc, &device->site, buffer->size, &buffer->memory);
        if (status == HQ_OK)
            return HQ_OK;
        /* To the user a released, idle buffer is free memory, so give its worker a moment. */
        freeing |= atomic_load(&device->frees_under_way) > 0;
        if (status != HQ_ERR_NO_MEMORY || !freeing || uv_hrtime() - started_ns > HQI_SECOND)
            return hq_backend_fail(status, hq_last_error_code(),
                                   "cannot allocate %zu bytes of %s memory on %s: %s", buffer->size,
                                   host ? "pinned" : "device", device->name, hq_last_error());
        hqi_nap(hqi_poll_interval(started_ns));
    }
}

static hq_status allocate(hq_buffer *buffer) {
    if (!buffer->device->is_cpu) {
        HQI_TRY(hqi_pool_ready()); /* a worker will free it */
        return allocate_natively(buffer);
    }
    buffer->memory.native = hqi_cpu_alloc(buffer->size);
    if (!buffer->memory.native)
        return HQI_OUT_OF_MEMORY(hqi_format("a buffer of %zu bytes", buffer->size).text);
    return HQ_OK;
}

/* Allocates the memory unless `wrapped` is given or the size is 0. */
static hq_status create(hq_device *device, void *wrapped, size_t size, unsigned flags,
                        hq_buffer **out) {
    HQI_TRY(hqi_check_process());
    HQI_TRY(hqi_device_use(device));
    hq_buffer *buffer = malloc(sizeof *buffer);
    hq_status status = buffer ? HQ_OK : HQI_OUT_OF_MEMORY("a buffer");
    if (buffer) {
        *buffer = (hq_buffer){
            .refs = 1,
            .device = device,
            .memory = {.native = wrapped, .host = device->is_cpu || flags == HQ_BUFFER_HOST},
            .size = size,
            .owned = !wrapped && size > 0};
        status = buffer->owned ? allocate(buffer) : HQ_OK;
    }
    if (status == HQ_OK) {
        *out = buffer;
    } else {
        free(buffer);
        hqi_device_unuse(device);
    }
    return status;
}

hq_status hq_buffer_create(hq_device *device, size_t size, unsigned flags, hq_buffer **out) {
    HQI_REQUIRE_OUT(out);
    HQI_REQUIRE(device);
    HQI_REQUIRE_FLAGS(flags, HQ_BUFFER_HOST);
    return create(device, NULL, size, flags, out);
}

hq_status hq_buffer_wrap(hq_device *device, void *native, size_t size, unsigned flags,
                         hq_buffer **out) {
    HQI_REQUIRE_OUT(out);
    HQI_REQUIRE(device);
    HQI_REQUIRE(native);
    HQI_REQUIRE_FLAGS(flags, HQ_BUFFER_HOST);
    if (size > UINTPTR_MAX - (uintptr_t)native)
        return HQI_ERROR(HQ_ERR_INVALID, "%s: %zu bytes from %p overflow the address space",
                         __func__, size, native);
    return create(device, native, size, flags, out);
}

hq_buffer *hq_buffer_retain(hq_buffer *buffer) {
    if (buffer)
        hqi_refs_add(&buffer->refs, 1);
    return buffer;
}

static void destroy(hq_buffer *buffer) {
    hqi_device_unuse(buffer->device);
    free(buffer);
}

static hqi_job *free_natively(hqi_job *job) {
    hq_buffer *buffer = HQI_OWNER(job, hq_buffer, job);
    HQI_CALL_VOID(buffer->device, memory_free, &buffer->device->site, &buffer->memory);
    atomic_fetch_sub(&buffer->device->frees_under_way, 1);
    destroy(buffer);
    return NULL;
}

static hqi_job *free_when_unused(hqi_job *job);

static hqi_job *look_again(hqi_job *job) {
    hq_device *device = HQI_OWNER(job, hq_buffer, job)->device;
    free_when_unused(job);
    atomic_fetch_sub(&device->frees_under_way, 1);
    return NULL;
}

/* The free counts as under way from here, as the user may see the work end before the job runs. */
static void use_ended(hqi_waiter *waiter, hqi_wakeups *wakeups) {
    hq_buffer *buffer = HQI_OWNER(waiter, hq_buffer, waiter);
    atomic_fetch_add(&buffer->device->frees_under_way, 1);
    buffer->job.run = look_again;
    hqi_batch_add(&wakeups->jobs, &buffer->job);
}

static hqi_job *free_when_unused(hqi_job *job) {
    hq_buffer *buffer = HQI_OWNER(job, hq_buffer, job);
    while (buffer->uses) {
        const hqi_point use = hqi_mark_point(buffer->uses->mark);
        if (!hqi_point_is_complete(use)) {
            hqi_wakeups wakeups = {0};
            buffer->waiter.fire = use_ended;
            hqi_point_watch(use, &buffer->waiter, &wakeups);
            hqi_wakeups_flush(&wakeups);
            return NULL;
        }
        buffer->uses = buffer->uses->next;
        hqi_point_release(use);
    }
    if (buffer->owned && !buffer->device->is_cpu) {
        /* The vendor's call may wait for the whole device. */
        atomic_fetch_add(&buffer->device->frees_under_way, 1);
        buffer->job.run = free_natively;
        hqi_pool_push(&buffer->job);
        return NULL;
    }
    if (buffer->owned)
        free(buffer->memory.native);
    destroy(buffer);
    return NULL;
}

void hq_buffer_release(hq_buffer *buffer) {
    if (buffer && !hqi_forked() && hqi_refs_drop(&buffer->refs))
        free_when_unused(&buffer->job);
}

void hqi_buffer_use(hq_buffer *buffer, hqi_mark *mark, size_t end) {
    hqi_use *outdated = NULL;
    hqi_source_retain(&mark->source);
    hqi_lock_take(&buffer->lock);
    for (hqi_use **link = &buffer->uses; *link;) {
        hqi_use *use = *link;
        const bool superseded =
            use->mark->stream == mark->stream && use->mark->position.count <= mark->position.count;
        if (superseded || hqi_point_is_complete(hqi_mark_point(use->mark))) {
            *link = use->next;
            use->next = outdated;
            outdated = use;
        } else {
            link = &use->next;
        }
    }
    mark->uses[end] = (hqi_use){buffer->uses, mark};
    buffer->uses = &mark->uses[end];
    hqi_lock_give(&buffer->lock);

    while (outdated) {
        hqi_mark *old = outdated->mark;
        outdated = outdated->next;
        hqi_source_release(&old->source);
    }
}

size_t hq_buffer_size(const hq_buffer *buffer) {
    return buffer ? buffer->size : 0;
}

void *hq_buffer_data(const hq_buffer *buffer) {
    return buffer && buffer->memory.host ? buffer->memory.native : NULL;
}

void *hq_buffer_native(const hq_buffer *buffer) {
    return buffer ? buffer->memory.native : NULL;
}
