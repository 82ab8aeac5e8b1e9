#include "../must.h"
#include "kernels.h"

#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>

#include <pthread.h>

enum { BYTES_PER_ITEM = 16384 };

static const char *source =
    "kernel void histogram(global const uchar *in, global uint *out, uint first, uint end) {\n"
    "    uint counts[256] = {0};\n"
    "    const uint from = first + get_global_id(0) * BYTES_PER_ITEM;\n"
    "    for (uint i = from; i < min(end, from + BYTES_PER_ITEM); i++)\n"
    "        counts[in[i]]++;\n"
    "    for (uint i = 0; i < 256; i++)\n"
    "        atomic_add(&out[i], counts[i]);\n"
    "}\n"
    "kernel void uppercase(global const uchar *in, global uchar *out, uint first, uint end) {\n"
    "    const uint i = first + get_global_id(0);\n"
    "    out[i] = in[i] >= 'a' && in[i] <= 'z' ? in[i] - 32 : in[i];\n"
    "}\n"
    "kernel void smooth(global const uint *in, global uint *out, uint first, uint end,\n"
    "                   uint corner, uint width, uint pitch) {\n"
    "    const uint n = first + get_global_id(0);\n"
    "    const uint i = corner + n / width * pitch + n % width;\n"
    "    out[i] = (4 * in[i] + in[i - 1] + in[i + 1] + in[i - pitch] + in[i + pitch]) / 8;\n"
    "}\n";

struct kernel_program {
    cl_kernel kernels[KERNEL_COUNT];
    pthread_mutex_t lock; /* a kernel's arguments are shared, and queues launch on any thread */
};

static int launch(void *stream, void *args) {
    const kernel_call *call = args;
    cl_kernel kernel = call->program->kernels[call->id];
    const size_t per_item = call->id == KERNEL_HISTOGRAM ? BYTES_PER_ITEM : 1;
    const size_t items = (call->end - call->first + per_item - 1) / per_item;
    pthread_mutex_lock(&call->program->lock);
    /* The enqueue fails if any of these has. */
    clSetKernelArg(kernel, 0, sizeof(cl_mem), &call->in);
    clSetKernelArg(kernel, 1, sizeof(cl_mem), &call->out);
    clSetKernelArg(kernel, 2, sizeof call->first, &call->first);
    clSetKernelArg(kernel, 3, sizeof call->end, &call->end);
    if (call->id == KERNEL_SMOOTH) {
        const uint32_t corner = call->area.y * call->area.pitch + call->area.x;
        clSetKernelArg(kernel, 4, sizeof corner, &corner);
        clSetKernelArg(kernel, 5, sizeof call->area.width, &call->area.width);
        clSetKernelArg(kernel, 6, sizeof call->area.pitch, &call->area.pitch);
    }
    const cl_int result =
        clEnqueueNDRangeKernel(stream, kernel, 1, NULL, &items, NULL, 0, NULL, NULL);
    pthread_mutex_unlock(&call->program->lock);
    return result;
}

static void close_program(kernel_program *program) {
    for (size_t i = 0; i < KERNEL_COUNT; i++)
        clReleaseKernel(program->kernels[i]);
    pthread_mutex_destroy(&program->lock);
    free(program);
}

kernels open_opencl_kernels(hq_device *device) {
    static const char *const names[KERNEL_COUNT] = {"histogram", "uppercase", "smooth"};
    void *context = NULL;
    must(hq_device_native(device, &context));
    char options[32];
    snprintf(options, sizeof options, "-DBYTES_PER_ITEM=%du", BYTES_PER_ITEM);
    kernel_program *program = malloc(sizeof *program);
    cl_program built = clCreateProgramWithSource(context, 1, &source, NULL, NULL);
    cl_int result =
        program ? clBuildProgram(built, 0, NULL, options, NULL, NULL) : CL_OUT_OF_HOST_MEMORY;
    for (size_t i = 0; i < KERNEL_COUNT && result == CL_SUCCESS; i++)
        program->kernels[i] = clCreateKernel(built, names[i], &result);
    if (result != CL_SUCCESS) {
        fprintf(stderr, "Cannot build the OpenCL kernels: error %d\n", result);
        exit(EXIT_FAILURE);
    }
    clReleaseProgram(built);
    pthread_mutex_init(&program->lock, NULL);
    return (kernels){launch, program, close_program};
}
