#include "memory/buffer.h"

#include "base/deadline.h"
#include "dev/cpu/cpu.h"
#include "dev/janitor.h"
#include "dev/opening.h"
#include "memory/leases.h"
#include "stream/mark.h"
#include "thread/venues.h"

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
        /* To the user a released, idle buffer is free memory, so give the janitor a moment. */
        freeing |= atomic_load(&device->frees_under_way) > 0;
        if (status != HQ_ERR_NO_MEMORY || !freeing || uv_hrtime() - started_ns > HQI_SECOND)
            return hq_backend_fail(status, hq_last_error_code(),
                                   "cannot allocate %zu bytes of %s memory on %s: %s", buffer->size,
                                   host ? "pinned" : "device", device->name, hq_last_error());
        hqi_nap(hqi_poll_interval(started_ns));
    }
}

static hq_status allocate(hq_buffer *buffer) {
    if (buffer->size > PTRDIFF_MAX) /* on which each vendor would fail in its own way */
        return HQI_ERROR(HQ_ERR_NO_MEMORY, "%zu bytes are more than any allocation can have",
                         buffer->size);
    if (!buffer->device->is_cpu) {
        HQI_TRY(hqi_threads_ready()); /* the janitor will free it */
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

static void free_memory(hq_buffer *buffer) {
    hq_device *device = buffer->device;
    if (buffer->owned && device->is_cpu)
        free(buffer->memory.native);
    else if (buffer->owned)
        HQI_CALL_VOID(device, memory_free, &device->site, &buffer->memory);
    destroy(buffer);
}

static void free_as_janitor(hqi_job *job, hqi_list *released) {
    (void)released;
    hq_buffer *buffer = HQI_OWNER(job, hq_buffer, job);
    hq_device *device = buffer->device;
    free_memory(buffer);
    atomic_fetch_sub(&device->frees_under_way, 1);
}

static void hand_to_janitor(hq_buffer *buffer) {
    atomic_fetch_add(&buffer->device->frees_under_way, 1);
    buffer->job.run = free_as_janitor;
    hqi_janitor_add(buffer->device, &buffer->job);
}

/* False if a lease is left, whose end then fires the buffer's waiter. */
static bool end_leases(hq_buffer *buffer, hqi_wakeups *wakeups) {
    while (buffer->leases) {
        const hqi_point end = hqi_mark_point(buffer->leases->mark);
        if (!hqi_point_is_complete(end)) {
            hqi_point_watch(end, &buffer->waiter, wakeups);
            return false;
        }
        hqi_leases_pop(&buffer->leases);
        hqi_point_release(end);
    }
    return true;
}

/* Often on a poller, which must not stop even for a large free of host memory. */
static void look_again(hqi_follow_up *follow_up, hqi_wakeups *wakeups) {
    hq_buffer *buffer = HQI_OWNER(follow_up, hq_buffer, follow_up);
    hq_device *device = buffer->device;
    if (end_leases(buffer, wakeups))
        hand_to_janitor(buffer);
    atomic_fetch_sub(&device->frees_under_way, 1);
}

/* The free counts as under way from here, as the user may see the work end before it starts. */
static void lease_ended(hqi_waiter *waiter, hqi_wakeups *wakeups) {
    hq_buffer *buffer = HQI_OWNER(waiter, hq_buffer, waiter);
    atomic_fetch_add(&buffer->device->frees_under_way, 1);
    buffer->follow_up.run = look_again;
    hqi_wakeups_follow(wakeups, &buffer->follow_up);
}

void hq_buffer_release(hq_buffer *buffer) {
    if (!buffer || hqi_forked() || !hqi_refs_drop(&buffer->refs))
        return;
    hqi_wakeups wakeups = {0};
    buffer->waiter.fire = lease_ended;
    if (!end_leases(buffer, &wakeups))
        hqi_wakeups_flush(&wakeups);
    else if (buffer->owned && !buffer->device->is_cpu)
        hand_to_janitor(buffer);
    else
        free_memory(buffer);
}

void hqi_buffer_use(hq_buffer *buffer, hqi_mark *mark, size_t end) {
    hqi_lease *lease = &mark->leases[end];
    lease->mark = mark;
    hqi_source_retain(&mark->source);
    /* Ended leases go as they come to the root, so they do not keep their streams for long. */
    hqi_lease *ended[3] = {NULL};
    hqi_lock_take(&buffer->lock);
    for (size_t i = 1; i < HQI_COUNT(ended) && buffer->leases; i++) {
        if (hqi_point_is_complete(hqi_mark_point(buffer->leases->mark)))
            ended[i] = hqi_leases_pop(&buffer->leases);
    }
    ended[0] = hqi_leases_add(&buffer->leases, lease);
    hqi_lock_give(&buffer->lock);
    for (size_t i = 0; i < HQI_COUNT(ended); i++) {
        if (ended[i])
            hqi_source_release(&ended[i]->mark->source);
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
