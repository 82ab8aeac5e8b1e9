#include "memory/lifecycle.h"

#include "base/deadline.h"
#include "dev/cpu/cpu.h"
#include "dev/registry.h"
#include "memory/cache.h"
#include "memory/disposal.h"
#include "stream/settle.h"
#include "thread/venues.h"

/* A back end need not align its host memory, and asking for a little more is cheaper than freeing
 * what turns out not to be. Whole pages come aligned from any pinning allocator, and there a little
 * more could cost a huge page, so those are padded only once one has not. */
static size_t padding_for(const hq_buffer *buffer, size_t capacity) {
    enum { PAGE = 4096 };
    const bool trusted = capacity % PAGE == 0 && !atomic_load(&buffer->device->misaligns);
    return buffer->memory.host && !trusted ? HQI_CACHE_LINE - 1 : 0;
}

static hq_status ask_runtime(hq_buffer *buffer, size_t capacity) {
    hq_device *device = buffer->device;
    const size_t padding = padding_for(buffer, capacity);
    hq_backend_memory memory = {.host = buffer->memory.host};
    hq_status status = HQ_OK;
    HQI_CALL(status, device, memory_alloc, &device->site, capacity + padding, &memory);
    if (status != HQ_OK)
        return hq_backend_fail(status, hq_last_error_code(),
                               "cannot allocate %zu bytes of %s memory on %s: %s", buffer->size,
                               memory.host ? "pinned" : "device", device->name, hq_last_error());
    if (memory.host && !padding && (uintptr_t)memory.native % HQI_CACHE_LINE != 0) {
        atomic_store(&device->misaligns, true);
        HQI_CALL_VOID(device, memory_free, &device->site, &memory);
        return ask_runtime(buffer, capacity);
    }
    buffer->allocation = memory.native;
    buffer->memory = memory;
    if (memory.host)
        buffer->memory.native = hqi_align(memory.native, HQI_CACHE_LINE);
    buffer->pinned = memory.host;
    return HQ_OK;
}

static hq_status try_once(hq_buffer *buffer, size_t capacity) {
    if (!buffer->device->is_cpu) {
        HQI_TRY(ask_runtime(buffer, capacity));
    } else {
        buffer->memory.native = buffer->allocation = hqi_cpu_alloc(capacity);
        if (!buffer->allocation)
            return HQI_OUT_OF_MEMORY(hqi_format("a buffer of %zu bytes", buffer->size).text);
    }
    buffer->capacity = capacity;
    return HQ_OK;
}

/* Host memory is one pool, whichever device has cached it. */
static bool competes(const hq_device *device, const hq_buffer *buffer) {
    return device == buffer->device ||
           (buffer->memory.host && !hqi_backend_is_inherited(device->backend));
}

/* Gives the caches back. True if that, or an earlier release, frees memory about now. The marks are
 * read first, as a free starts to count while its mark completes. */
static bool frees_memory(const hq_buffer *buffer, bool trims) {
    bool frees = hqi_marks_are_completing();
    for (size_t i = 0; hqi_known_device(i); i++) {
        hq_device *device = hqi_known_device(i);
        if (competes(device, buffer)) {
            frees |= trims && hqi_cache_trim(device);
            frees |= atomic_load(&device->frees_under_way) > 0;
        }
    }
    return frees;
}

/* To the user a released, idle buffer is free memory, so the janitor gets a moment. */
static hq_status allocate(hq_buffer *buffer, size_t capacity) {
    if (!buffer->device->is_cpu)
        HQI_TRY(hqi_threads_ready()); /* the janitor will free it */
    bool freeing = hqi_marks_are_completing() || atomic_load(&buffer->device->frees_under_way) > 0;
    for (uint64_t started_ns = 0;; capacity = buffer->size) {
        const hq_status status = try_once(buffer, capacity);
        if (status != HQ_ERR_NO_MEMORY)
            return status;
        const hqi_saved_error error = hqi_error_save();
        started_ns = started_ns ? started_ns : uv_hrtime();
        freeing |= frees_memory(buffer, true);
        if ((!freeing && capacity == buffer->size) || uv_hrtime() - started_ns > HQI_SECOND)
            return hqi_error_restore(status, &error);
        hqi_nap(hqi_poll_interval(started_ns));
        freeing = frees_memory(buffer, false);
    }
}

hq_status hqi_allocation_check_size(size_t size) {
    if (size > PTRDIFF_MAX) /* on which each vendor would fail in its own way */
        return HQI_ERROR(HQ_ERR_NO_MEMORY, "%zu bytes are more than any allocation can have", size);
    return HQ_OK;
}

hq_status hqi_buffer_allocate(hq_device *device, size_t size, size_t capacity, unsigned flags,
                              hq_buffer **out) {
    hq_buffer *buffer = NULL;
    HQI_TRY(hqi_buffer_start(device, size, flags & ~(unsigned)HQ_BUFFER_PINNED, &buffer));
    const hq_status status = size > 0 ? allocate(buffer, capacity) : HQ_OK;
    if (status != HQ_OK) {
        hqi_buffer_destroy(buffer);
        return status;
    }
    hqi_cache_count_in(buffer);
    *out = buffer;
    return HQ_OK;
}

hq_status hq_buffer_create(hq_device *device, size_t size, unsigned flags, hq_buffer **out) {
    HQI_REQUIRE_OUT(out);
    HQI_REQUIRE(device);
    HQI_REQUIRE_FLAGS(flags, hqi_allocation_flags(flags));
    HQI_TRY(hqi_allocation_check_size(size));
    return hqi_buffer_allocate(device, size, size, flags, out);
}

static hq_status vet(const hq_buffer *buffer, void *native) {
    const hq_device *device = buffer->device;
    hq_status status = HQ_OK;
    if (!buffer->memory.host && device->backend->table.memory_adopt)
        HQI_CALL(status, device, memory_adopt, &device->site, native, buffer->size);
    return status;
}

static hq_status borrow(const char *call, hq_device *device, void *native, size_t size,
                        unsigned flags, hq_buffer **out) {
    if (size > UINTPTR_MAX - (uintptr_t)native)
        return HQI_ERROR(HQ_ERR_INVALID, "%s: %zu bytes from %p overflow the address space", call,
                         size, native);
    if ((flags & HQ_BUFFER_PINNED) && !(flags & HQ_BUFFER_HOST) && !device->is_cpu)
        return HQI_ERROR(HQ_ERR_INVALID, "%s: only host memory is pinned; add HQ_BUFFER_HOST",
                         call);
    HQI_TRY(hqi_buffer_start(device, size, flags, out));
    const hq_status status = vet(*out, native);
    if (status != HQ_OK) {
        hqi_buffer_destroy(*out);
        *out = NULL;
        hq_backend_fail(status, hq_last_error_code(), "%s on %s: %s", call, device->name,
                        hq_last_error());
        return status;
    }
    (*out)->memory.native = native;
    (*out)->wrapped = true;
    return HQ_OK;
}

enum { BORROWING_FLAGS = HQ_BUFFER_HOST | HQ_BUFFER_PINNED | HQ_BUFFER_ORDERED };

hq_status hq_buffer_wrap(hq_device *device, void *native, size_t size, unsigned flags,
                         hq_buffer **out) {
    HQI_REQUIRE_OUT(out);
    HQI_REQUIRE(device);
    HQI_REQUIRE(native);
    HQI_REQUIRE_FLAGS(flags, BORROWING_FLAGS);
    return borrow(__func__, device, native, size, flags, out);
}

hq_status hq_buffer_adopt(hq_device *device, void *native, size_t size, unsigned flags,
                          void (*release)(void *arg), void *arg, hq_buffer **out) {
    HQI_REQUIRE_OUT(out);
    HQI_REQUIRE(device);
    HQI_REQUIRE(native);
    HQI_REQUIRE_FLAGS(flags, BORROWING_FLAGS);
    HQI_TRY(borrow(__func__, device, native, size, flags, out));
    (*out)->release = release;
    (*out)->release_arg = arg;
    return HQ_OK;
}

hq_buffer *hq_buffer_retain(hq_buffer *buffer) {
    if (buffer && hqi_buffer_is_temporary(buffer) && !hqi_forked())
        hqi_cache_retain(buffer);
    else if (buffer)
        hqi_refs_add(&buffer->refs, 1);
    return buffer;
}

void hq_buffer_release(hq_buffer *buffer) {
    if (!buffer || hqi_forked())
        return;
    hqi_happens_before(buffer); /* its release callback, or the block's next owner */
    if (hqi_buffer_is_temporary(buffer)) {
        hqi_cache_release(buffer);
        return;
    }
    if (!hqi_refs_drop(&buffer->refs))
        return;
    if (buffer->counted)
        hqi_cache_count_out(buffer);
    hqi_buffer_dispose(buffer);
}
