/* libascendcl.so; with SIM_OLD, one without the newer calls. Its numbers are written out again
 * here, so that a wrong one in hq's declarations shows. */
#include "dev/ascend/acl.h"
#include "internal.h"

enum {
    REPEAT_INITIALIZE = 100002,
    BAD_PARAMETER = 100000,
    INVALID = 107000,
    NO_CONTEXT = 107002,
    STREAM_CAPTURED = 107027,
    CAPTURE_MODE = 107030,
    NOT_SUPPORTED = 207000,
    OUT_OF_MEMORY = 207001,
    INTERNAL = 507000,
    AICORE_EXCEPTION = 507015,
    STREAM_TIMEOUT = 507046
};

enum { RELAXED = 2 };

static atomic_bool initialised;
static _Thread_local int capture_mode;
static _Thread_local const char *recent_message;

#define BEGIN_ANYWHERE(kind)                                                                       \
    do {                                                                                           \
        SIM_REQUIRE(initialised, "a call before aclInit");                                         \
        if (sim_call(kind))                                                                        \
            return INTERNAL;                                                                       \
    } while (0)

#define BEGIN(kind)                                                                                \
    do {                                                                                           \
        BEGIN_ANYWHERE(kind);                                                                      \
        SIM_REQUIRE(context(), "a call with no current context");                                  \
    } while (0)

static sim_context *context(void) {
    return sim_current(SIM_ASCEND);
}

static sim_stream *stream_of(void *handle) {
    sim_stream *stream = handle ? sim_stream_of(handle) : sim_default_stream(context());
    SIM_REQUIRE(stream->context == context(), "a stream was used in another context");
    return stream;
}

static void check_copy(void *dst, size_t room, const void *src, size_t size, int kind) {
    const bool to_device = sim_kind_of_end(context(), dst) == SIM_DEVICE_MEMORY;
    const bool from_device = sim_kind_of_end(context(), src) == SIM_DEVICE_MEMORY;
    SIM_REQUIRE(size <= room && kind == to_device + 2 * from_device && kind != 0, "a bad copy");
}

static int allocate(void **address, size_t size, sim_memory_kind kind) {
    BEGIN(SIM_CALL_OTHER);
    if (size > SIZE_MAX - 64) /* its padding overflows */
        return BAD_PARAMETER;
    *address = sim_alloc(context(), size, kind);
    return *address ? 0 : OUT_OF_MEMORY;
}

const char *aclGetRecentErrMsg(void) {
    const char *message = recent_message;
    recent_message = NULL;
    return message;
}

const char *aclrtGetSocName(void) {
    return sim_options.few_slots ? "Ascend310P3" : "Ascend910B1";
}

#ifndef SIM_OLD
int aclFinalizeReference(uint64_t *references) {
    if (references)
        *references = sim_options.initialised;
    sim_count_object(-1);
    initialised = sim_options.initialised;
    return 0;
}

int aclrtCreateEventExWithFlag(void **event, uint32_t flags) {
    BEGIN(SIM_CALL_EVENT_CREATE);
    SIM_REQUIRE(flags == 0x1 || flags == 0x9, "an event that cannot be waited for");
    *event = sim_event_create(context(), flags == 0x9);
    return 0;
}

int aclmdlRICaptureGetInfo(void *stream, int *status, void **model) {
    BEGIN(SIM_CALL_CONTEXT);
    if (!stream || model)
        return BAD_PARAMETER;
    *status = stream_of(stream)->capturing;
    return 0;
}

int aclmdlRICaptureThreadExchangeMode(int *mode) {
    SIM_REQUIRE(context(), "a call with no current context");
    const int previous = capture_mode;
    capture_mode = *mode;
    *mode = previous;
    return 0;
}

int aclrtMemcpy2dAsync(void *dst, size_t dst_pitch, const void *src, size_t src_pitch, size_t width,
                       size_t height, int kind, void *stream) {
    BEGIN(SIM_CALL_OTHER);
    check_copy(dst, width, src, width, kind);
    SIM_REQUIRE(width <= 5000000 && height <= 5242880, "a rectangle beyond the limits");
    SIM_REQUIRE(sim_kind_of(context(), dst) != SIM_PAGEABLE &&
                    sim_kind_of(context(), src) != SIM_PAGEABLE,
                "an asynchronous copy of pageable memory");
    SIM_REQUIRE(kind != 3 || ((uintptr_t)dst | (uintptr_t)src) % 64 == 0,
                "an unaligned copy within the device");
    if (sim_options.no_rects)
        return height % 2 ? NOT_SUPPORTED : BAD_PARAMETER; /* releases differ */
    if (kind != 3) {
        sim_copy_rect(stream_of(stream), dst, src, (sim_rect){dst_pitch, src_pitch, width, height});
        return 0;
    }
    for (size_t row = 0; row < height; row++) /* each takes a place in the stream */
        sim_copy(stream_of(stream), (char *)dst + row * dst_pitch,
                 (const char *)src + row * src_pitch, width);
    return 0;
}
#endif

int aclInit(const char *config_path) {
    SIM_REQUIRE(!config_path, "a configuration was forced on the process");
    if (sim_call(SIM_CALL_OTHER))
        return INTERNAL;
    if (sim_options.init_error)
        return sim_options.init_error;
#ifndef SIM_OLD
    sim_count_object(1);
#endif
    return atomic_exchange(&initialised, true) || sim_options.initialised ? REPEAT_INITIALIZE : 0;
}

int aclrtGetDeviceCount(uint32_t *count) {
    BEGIN_ANYWHERE(SIM_CALL_OTHER);
    *count = SIM_DEVICES;
    return 0;
}

int aclrtSetDevice(int32_t device) {
    BEGIN_ANYWHERE(SIM_CALL_OTHER);
    sim_set_current(SIM_ASCEND, sim_primary_context(SIM_ASCEND, device));
    context()->references++;
    return 0;
}

int aclrtGetDevice(int32_t *device) {
    BEGIN(SIM_CALL_CONTEXT);
    *device = context()->index;
    return 0;
}

int aclrtResetDevice(int32_t device) {
    sim_context_release(sim_primary_context(SIM_ASCEND, device));
    return 0;
}

int aclrtSetCurrentContext(void *chosen) {
    BEGIN_ANYWHERE(SIM_CALL_CONTEXT);
    SIM_REQUIRE(chosen, "a NULL context was made current");
    sim_set_current(SIM_ASCEND, chosen);
    return 0;
}

int aclrtGetCurrentContext(void **out) {
    BEGIN_ANYWHERE(SIM_CALL_CONTEXT);
    *out = context();
    return *out ? 0 : NO_CONTEXT;
}

int aclrtCreateStream(void **stream) {
    BEGIN(SIM_CALL_OTHER);
    *stream = sim_stream_create(context(), 0);
    return 0;
}

int aclrtDestroyStream(void *stream) {
    BEGIN(SIM_CALL_RELEASE);
    SIM_REQUIRE(sim_stream_is_idle(stream_of(stream)), "a busy stream was destroyed");
    sim_stream_destroy(stream);
    return 0;
}

int aclrtSynchronizeStreamWithTimeout(void *handle, int32_t milliseconds) {
    BEGIN(SIM_CALL_OTHER);
    SIM_REQUIRE(milliseconds == -1 || milliseconds > 0, "a timeout that the runtime refuses");
    sim_stream *stream = stream_of(handle);
    if (stream->capturing)
        return STREAM_CAPTURED;
    if (!sim_stream_is_idle(stream))
        sim_count_spin();
    /* A timeout returns before the fault is looked at. */
    if (!sim_stream_sync_for(stream,
                             milliseconds < 0 ? UINT64_MAX : (uint64_t)milliseconds * 1000000))
        return STREAM_TIMEOUT;
    if (!atomic_exchange(&stream->faulted, false))
        return 0;
    recent_message = "EZ9999: the AI core raised an exception";
    return AICORE_EXCEPTION;
}

int aclrtSynchronizeStream(void *stream) {
    return aclrtSynchronizeStreamWithTimeout(stream, -1);
}

int aclrtStreamQuery(void *stream, int *status) {
    BEGIN(SIM_CALL_OTHER);
    if (stream_of(stream)->capturing)
        return STREAM_CAPTURED;
    *status = sim_stream_is_idle(stream_of(stream)) ? 0 : 1;
    return 0;
}

int aclrtStreamWaitEvent(void *stream, void *event) {
    BEGIN(SIM_CALL_WAIT);
    sim_stream_wait(stream_of(stream), event);
    return 0;
}

int aclrtCreateEvent(void **event) {
    BEGIN(SIM_CALL_EVENT_CREATE);
    *event = sim_event_create(context(), true);
    return 0;
}

int aclrtDestroyEvent(void *event) {
    BEGIN_ANYWHERE(SIM_CALL_RELEASE);
    sim_event_destroy(event);
    return 0;
}

int aclrtRecordEvent(void *event, void *stream) {
    BEGIN(SIM_CALL_RECORD);
    sim_event_record(event, stream_of(stream));
    return 0;
}

int aclrtQueryEventStatus(void *event, int *status) {
    BEGIN_ANYWHERE(SIM_CALL_OTHER);
    *status = sim_event_is_done(event) ? 1 : 0;
    return 0;
}

int aclrtSynchronizeEvent(void *event) {
    BEGIN_ANYWHERE(SIM_CALL_OTHER);
    if (!sim_event_is_done(event))
        sim_count_spin();
    sim_event_sync_for(event, UINT64_MAX);
    return 0;
}

int aclrtEventElapsedTime(float *milliseconds, void *start, void *stop) {
    BEGIN(SIM_CALL_OTHER);
    *milliseconds = (float)sim_elapsed_ms(start, stop);
    return 0;
}

int aclrtMalloc(void **address, size_t size, int policy) {
    return policy == 0 ? allocate(address, size, SIM_DEVICE_MEMORY) : INVALID;
}

int aclrtFree(void *address) {
    BEGIN(SIM_CALL_RELEASE);
    sim_free(address, SIM_DEVICE_MEMORY);
    return 0;
}

int aclrtMallocHost(void **address, size_t size) {
    return allocate(address, size, SIM_PINNED);
}

int aclrtFreeHost(void *address) {
    BEGIN(SIM_CALL_RELEASE);
    sim_free(address, SIM_PINNED);
    return 0;
}

int aclrtMemcpy(void *dst, size_t room, const void *src, size_t size, int kind) {
    BEGIN(SIM_CALL_OTHER);
    check_copy(dst, room, src, size, kind);
    if (sim_is_capturing() && capture_mode != RELAXED)
        return CAPTURE_MODE;
    sim_copy(NULL, dst, src, size);
    return 0;
}

int aclrtMemcpyAsync(void *dst, size_t room, const void *src, size_t size, int kind, void *stream) {
    BEGIN(SIM_CALL_OTHER);
    check_copy(dst, room, src, size, kind);
    SIM_REQUIRE(sim_kind_of_end(context(), dst) != SIM_PAGEABLE &&
                    sim_kind_of_end(context(), src) != SIM_PAGEABLE &&
                    ((uintptr_t)dst | (uintptr_t)src) % 64 == 0,
                "an asynchronous copy of pageable or unaligned memory");
    sim_copy(stream_of(stream), dst, src, size);
    return 0;
}

int aclrtMemsetAsync(void *dst, size_t room, int32_t value, size_t size, void *stream) {
    BEGIN(SIM_CALL_OTHER);
    SIM_REQUIRE(size <= room, "a bad fill");
    sim_fill(stream_of(stream), dst, (unsigned char)value, size);
    return 0;
}

int aclrtDeviceCanAccessPeer(int32_t *possible, int32_t device, int32_t peer) {
    BEGIN_ANYWHERE(SIM_CALL_OTHER);
    *possible = device != peer && !sim_options.no_peers;
    return 0;
}

int aclrtDeviceEnablePeerAccess(int32_t peer, uint32_t flags) {
    BEGIN(SIM_CALL_OTHER);
    SIM_REQUIRE(flags == 0, "unexpected flags");
    SIM_REQUIRE(!sim_options.few_slots, "peer access on a card that needs special memory for it");
    sim_enable_peer(context(), peer);
    return 0;
}
