/* What the CUDA examples share. Each takes a device's name, and checks its own results. */
#pragma once

#include "../must.h"

#include <cuda_runtime.h>

#include <stdio.h>
#include <string.h>

enum { SKIPPED = 77, THREADS = 256 };

static inline void must_cuda(cudaError_t error) {
    if (error != cudaSuccess) {
        fprintf(stderr, "%s: %s\n", cudaGetErrorName(error), cudaGetErrorString(error));
        exit(EXIT_FAILURE);
    }
}

static inline void skip(const char *why) {
    printf("Skipped: %s\n", why);
    exit(SKIPPED);
}

static inline hq_device *open_or_skip(const char *name) {
    hq_device *device = NULL;
    const hq_status status = hq_device_open(name, &device);
    if (status == HQ_ERR_NO_DEVICE)
        skip(hq_last_error());
    must(status);
    if (strcmp(hq_device_backend(device), "cuda") != 0)
        skip("this example needs a CUDA device");
    return device;
}

/* The CUDA runtime numbers the devices as hq does. */
static inline int ordinal_of(const hq_device *device) {
    return atoi(strchr(hq_device_name(device), ':') + 1);
}

static inline hq_buffer *new_buffer(hq_device *device, size_t size, unsigned flags) {
    hq_buffer *buffer = NULL;
    must(hq_buffer_create(device, size, flags, &buffer));
    return buffer;
}

static inline cudaStream_t share(hq_queue *queue) {
    void *stream = NULL;
    must(hq_queue_native(queue, &stream));
    return (cudaStream_t)stream;
}

static inline int verdict(size_t wrong, const char *what) {
    printf("%s: %zu wrong\n", what, wrong);
    return wrong == 0 ? EXIT_SUCCESS : EXIT_FAILURE;
}
