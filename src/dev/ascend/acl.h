/* The part of AscendCL that hq uses, declared here so that no SDK is needed to build. Handles are
 * opaque pointers, enumerations are ints, and a result of 0 is success. */
#pragma once

#include <stddef.h>
#include <stdint.h>

enum {
    ACL_ERROR_INVALID_PARAM = 100000,
    ACL_ERROR_REPEAT_INITIALIZE = 100002,
    ACL_ERROR_RT_STREAM_CAPTURED = 107027,
    ACL_ERROR_BAD_ALLOC = 200000,
    ACL_ERROR_FEATURE_UNSUPPORTED = 200006,
    ACL_ERROR_RT_FEATURE_NOT_SUPPORT = 207000,
    ACL_ERROR_RT_MEMORY_ALLOCATION = 207001,
    ACL_ERROR_RT_DEVICE_OOM = 207018,
    ACL_ERROR_RT_STREAM_SYNC_TIMEOUT = 507046
};
enum { ACL_EVENT_SYNC = 0x1, ACL_EVENT_TIME_LINE = 0x8 };
enum { ACL_EVENT_RECORDED_STATUS_COMPLETE = 1 };
enum { ACL_STREAM_STATUS_COMPLETE = 0 };
enum {
    ACL_MEMCPY_HOST_TO_DEVICE = 1,
    ACL_MEMCPY_DEVICE_TO_HOST = 2,
    ACL_MEMCPY_DEVICE_TO_DEVICE = 3
};
enum { ACL_CAPTURE_STATUS_NONE = 0, ACL_CAPTURE_MODE_RELAXED = 2 };
enum { ACL_MEM_MALLOC_HUGE_FIRST = 0 };

int aclInit(const char *config_path);
int aclFinalizeReference(uint64_t *references);
const char *aclGetRecentErrMsg(void);
const char *aclrtGetSocName(void);
int aclrtGetDeviceCount(uint32_t *count);
int aclrtSetDevice(int32_t device);
int aclrtGetDevice(int32_t *device);
int aclrtResetDevice(int32_t device);
int aclrtSetCurrentContext(void *context);
int aclrtGetCurrentContext(void **context);
int aclrtDeviceCanAccessPeer(int32_t *possible, int32_t device, int32_t peer);
int aclrtDeviceEnablePeerAccess(int32_t peer, uint32_t flags);

int aclrtCreateStream(void **stream);
int aclrtDestroyStream(void *stream);
int aclrtSynchronizeStream(void *stream);
int aclrtSynchronizeStreamWithTimeout(void *stream, int32_t milliseconds);
int aclrtStreamQuery(void *stream, int *status);
int aclrtStreamWaitEvent(void *stream, void *event);

int aclrtCreateEvent(void **event);
int aclrtCreateEventExWithFlag(void **event, uint32_t flags);
int aclrtDestroyEvent(void *event);
int aclrtRecordEvent(void *event, void *stream);
int aclrtQueryEventStatus(void *event, int *status);
int aclrtSynchronizeEvent(void *event);
int aclrtEventElapsedTime(float *milliseconds, void *start, void *stop);

int aclmdlRICaptureGetInfo(void *stream, int *status, void **model);
int aclmdlRICaptureThreadExchangeMode(int *mode);

int aclrtMalloc(void **memory, size_t size, int policy);
int aclrtFree(void *memory);
int aclrtMallocHost(void **memory, size_t size);
int aclrtFreeHost(void *memory);
int aclrtMemcpy(void *dst, size_t room, const void *src, size_t size, int kind);
int aclrtMemcpyAsync(void *dst, size_t room, const void *src, size_t size, int kind, void *stream);
int aclrtMemcpy2dAsync(void *dst, size_t dst_pitch, const void *src, size_t src_pitch, size_t width,
                       size_t height, int kind, void *stream);
int aclrtMemsetAsync(void *dst, size_t room, int32_t value, size_t size, void *stream);
