/* Two streams fork and join through hq's events inside a graph capture:
 *
 *   trunk: upload --+-- scale the first half ---+-- download
 *   side:           +-- scale the second half --+
 */
#include "common.h"

enum { HALF = 1 << 20, COUNT = 2 * HALF, SIZE = COUNT * sizeof(int), REPLAYS = 5 };

struct scaling {
    int *values;
    int factor;
};

__global__ static void scale(scaling work) {
    work.values[blockIdx.x * blockDim.x + threadIdx.x] *= work.factor;
}

static int launch_scale(void *stream, void *args) {
    scale<<<HALF / THREADS, THREADS, 0, (cudaStream_t)stream>>>(*(scaling *)args);
    return cudaGetLastError();
}

/* The same calls would run the step at once outside a capture. */
static void step(hq_queue *trunk, hq_queue *side, hq_buffer *on_host, hq_buffer *on_device) {
    int *values = (int *)hq_buffer_native(on_device);
    const scaling first = {values, 2};
    const scaling second = {values + HALF, 3};
    hq_event *event = NULL;
    must(hq_event_create(NULL, 0, &event));
    must(hq_queue_copy(trunk, on_device, 0, on_host, 0, SIZE));
    must(hq_event_record(event, trunk));
    must(hq_queue_wait_event(side, event));
    must(hq_queue_launch(trunk, launch_scale, &first, sizeof first));
    must(hq_queue_launch(side, launch_scale, &second, sizeof second));
    must(hq_event_record(event, side));
    must(hq_queue_wait_event(trunk, event));
    must(hq_queue_copy(trunk, on_host, 0, on_device, 0, SIZE));
    hq_event_release(event);
}

int main(int argc, char **argv) {
    hq_device *device = open_or_skip(argc > 1 ? argv[1] : "cuda");
    must_cuda(cudaSetDevice(ordinal_of(device)));
    hq_queue *trunk = named_queue(device, 0, "trunk");
    hq_queue *side = named_queue(device, 0, "side");
    hq_buffer *on_host = new_buffer(device, SIZE, HQ_BUFFER_HOST);
    hq_buffer *on_device = new_buffer(device, SIZE, HQ_BUFFER_DEVICE);
    cudaStream_t stream = share(trunk);
    share(side); /* only a shared queue can join a capture */

    cudaGraph_t graph = NULL;
    cudaGraphExec_t executable = NULL;
    must_cuda(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
    step(trunk, side, on_host, on_device);
    must_cuda(cudaStreamEndCapture(stream, &graph));
    must_cuda(cudaGraphInstantiateWithFlags(&executable, graph, 0));

    int *values = (int *)hq_buffer_data(on_host);
    size_t wrong = 0;
    for (int replay = 0; replay < REPLAYS; replay++) {
        for (int i = 0; i < COUNT; i++)
            values[i] = i + replay;
        must_cuda(cudaGraphLaunch(executable, stream));
        must(hq_queue_sync(trunk, HQ_FOREVER));
        for (int i = 0; i < COUNT; i++)
            wrong += values[i] != (i + replay) * (i < HALF ? 2 : 3);
    }

    /* The graph has only addresses, so its buffers go last. */
    must_cuda(cudaGraphExecDestroy(executable));
    must_cuda(cudaGraphDestroy(graph));
    hq_buffer_release(on_device);
    hq_buffer_release(on_host);
    hq_queue_release(side);
    hq_queue_release(trunk);
    must(hq_shutdown(HQ_FOREVER));
    return verdict(wrong, "values after the replays");
}
