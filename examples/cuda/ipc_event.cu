/* A producer process fills device memory, and a consumer process waits for that on the device,
 * through CUDA's interprocess event. */
#include "common.h"

#include <sys/wait.h>
#include <unistd.h>

enum { SIZE = 1 << 22, VALUE = 42 };

struct handles {
    cudaIpcEventHandle_t event;
    cudaIpcMemHandle_t memory;
};

/* Long enough for a consumer that did not wait to read too early. */
__global__ static void linger(long long cycles) {
    for (const long long start = clock64(); clock64() - start < cycles;)
        continue;
}

static int launch_linger(void *stream, void *) {
    linger<<<1, 1, 0, (cudaStream_t)stream>>>(1000000000);
    return cudaGetLastError();
}

static int consume(const char *name, int from_producer, int to_producer) {
    hq_device *device = NULL;
    if (hq_device_open(name, &device) != HQ_OK || strcmp(hq_device_backend(device), "cuda") != 0)
        return SKIPPED; /* the producer says why */
    must_cuda(cudaSetDevice(ordinal_of(device)));
    hq_queue *queue = named_queue(device, 0, "consumer");
    hq_buffer *on_host = new_buffer(device, SIZE, HQ_BUFFER_HOST);
    handles given;
    if (write(to_producer, "", 1) != 1 || read(from_producer, &given, sizeof given) != sizeof given)
        return EXIT_FAILURE;

    cudaEvent_t native = NULL;
    void *address = NULL;
    hq_event *filled = NULL;
    hq_buffer *shared = NULL;
    must_cuda(cudaIpcOpenEventHandle(&native, given.event));
    must_cuda(cudaIpcOpenMemHandle(&address, given.memory, cudaIpcMemLazyEnablePeerAccess));
    must(hq_event_wrap(device, native, 0, &filled));
    must(hq_buffer_wrap(device, address, SIZE, HQ_BUFFER_DEVICE, &shared));
    must(hq_queue_wait_event(queue, filled));
    must(hq_queue_copy(queue, on_host, 0, shared, 0, SIZE));
    must(hq_queue_sync(queue, HQ_FOREVER));
    size_t wrong = 0;
    for (size_t i = 0; i < SIZE; i++)
        wrong += ((const unsigned char *)hq_buffer_data(on_host))[i] != VALUE;

    hq_buffer_release(shared);
    hq_buffer_release(on_host);
    hq_event_release(filled);
    hq_queue_release(queue);
    must_cuda(cudaIpcCloseMemHandle(address));
    must_cuda(cudaEventDestroy(native));
    must(hq_shutdown(HQ_FOREVER));
    return verdict(wrong, "bytes in the consumer");
}

static int produce(const char *name, pid_t consumer, int from_consumer, int to_consumer) {
    hq_device *device = open_or_skip(name);
    must_cuda(cudaSetDevice(ordinal_of(device)));
    hq_queue *queue = named_queue(device, 0, "producer");
    hq_buffer *buffer = new_buffer(device, SIZE, HQ_BUFFER_DEVICE);
    cudaEvent_t native = NULL;
    handles given;
    char ready = 0;
    must_cuda(cudaEventCreateWithFlags(&native, cudaEventInterprocess | cudaEventDisableTiming));
    must_cuda(cudaIpcGetEventHandle(&given.event, native));
    must_cuda(cudaIpcGetMemHandle(&given.memory, hq_buffer_native(buffer)));
    if (read(from_consumer, &ready, 1) != 1)
        return EXIT_FAILURE;

    /* A wait sees only a record that has been made, and a shared queue holds none back. */
    share(queue);
    must(hq_queue_fill(queue, buffer, 0, 0, SIZE));
    must(hq_queue_launch(queue, launch_linger, NULL, 0));
    must(hq_queue_fill(queue, buffer, 0, VALUE, SIZE));
    must(hq_queue_record_native(queue, native));
    int status = 0;
    if (write(to_consumer, &given, sizeof given) != sizeof given ||
        waitpid(consumer, &status, 0) < 0)
        return EXIT_FAILURE;

    must(hq_queue_sync(queue, HQ_FOREVER));
    must_cuda(cudaEventDestroy(native));
    hq_buffer_release(buffer);
    hq_queue_release(queue);
    must(hq_shutdown(HQ_FOREVER));
    return WIFEXITED(status) ? WEXITSTATUS(status) : EXIT_FAILURE;
}

int main(int argc, char **argv) {
    const char *name = argc > 1 ? argv[1] : "cuda";
    int down[2];
    int up[2];
    if (pipe(down) != 0 || pipe(up) != 0)
        return EXIT_FAILURE;
    const pid_t child = fork(); /* before CUDA is loaded, which no child can inherit */
    if (child < 0)
        return EXIT_FAILURE;
    close(child ? down[0] : down[1]);
    close(child ? up[1] : up[0]);
    return child ? produce(name, child, up[0], down[1]) : consume(name, down[0], up[1]);
}
