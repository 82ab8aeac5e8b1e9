/* The kernels for CUDA and for HIP: nvcc and hipcc each compile this file. */
#include "kernels.h"

#ifdef __HIPCC__
#include <hip/hip_runtime.h>
#define LAUNCH_FUNCTION launch_on_hip
#define GPU(name) hip##name
#else
#define LAUNCH_FUNCTION launch_on_cuda
#define GPU(name) cuda##name
#endif

enum { BLOCK = 256, BYTES_PER_THREAD = 64 };

static __global__ void histogram(kernel_call call) {
    __shared__ uint32_t counts[BLOCK];
    counts[threadIdx.x] = 0;
    __syncthreads();
    const uint8_t *bytes = (const uint8_t *)call.in;
    for (uint32_t i = call.first + blockIdx.x * BLOCK + threadIdx.x; i < call.end;
         i += gridDim.x * BLOCK)
        atomicAdd(&counts[bytes[i]], 1U);
    __syncthreads();
    atomicAdd((uint32_t *)call.out + threadIdx.x, counts[threadIdx.x]);
}

static __global__ void uppercase(kernel_call call) {
    const uint32_t i = call.first + blockIdx.x * BLOCK + threadIdx.x;
    const uint8_t *bytes = (const uint8_t *)call.in;
    if (i < call.end)
        ((uint8_t *)call.out)[i] = bytes[i] >= 'a' && bytes[i] <= 'z' ? bytes[i] - 32 : bytes[i];
}

static __global__ void smooth(kernel_call call) {
    const kernel_area area = call.area;
    const uint32_t n = call.first + blockIdx.x * BLOCK + threadIdx.x;
    const uint32_t i = (area.y + n / area.width) * area.pitch + area.x + n % area.width;
    const uint32_t *in = (const uint32_t *)call.in;
    if (n < call.end)
        ((uint32_t *)call.out)[i] =
            (4 * in[i] + in[i - 1] + in[i + 1] + in[i - area.pitch] + in[i + area.pitch]) / 8;
}

int LAUNCH_FUNCTION(void *stream, void *args) {
    const kernel_call call = *(kernel_call *)args;
    const uint32_t blocks = (call.end - call.first + BLOCK - 1) / BLOCK;
    if (call.id == KERNEL_HISTOGRAM)
        histogram<<<blocks / BYTES_PER_THREAD + 1, BLOCK, 0, (GPU(Stream_t))stream>>>(call);
    else if (call.id == KERNEL_UPPERCASE)
        uppercase<<<blocks, BLOCK, 0, (GPU(Stream_t))stream>>>(call);
    else
        smooth<<<blocks, BLOCK, 0, (GPU(Stream_t))stream>>>(call);
    return GPU(GetLastError)();
}
