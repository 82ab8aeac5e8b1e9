/* Copies from one GPU to the next and back, directly if they are peers and else through the host.
 * Ordered buffers make the queues wait for each other. */
#include "common.h"

enum { PITCH = 4096, ROWS = 4096, SIZE = PITCH * ROWS, WIDTH = 1000, BLANK = 255 };

static unsigned char pattern(size_t index) {
    return (unsigned char)(index % 251);
}

int main(int argc, char **argv) {
    hq_device *here = open_or_skip(argc > 1 ? argv[1] : "cuda");
    int count = 0;
    must_cuda(cudaGetDeviceCount(&count));
    if (count < 2)
        skip("this example needs two CUDA devices");
    char name[32];
    snprintf(name, sizeof name, "cuda:%d", (ordinal_of(here) + 1) % count);
    hq_device *there = open_or_skip(name);
    int peers = 0;
    must_cuda(cudaDeviceCanAccessPeer(&peers, ordinal_of(here), ordinal_of(there)));
    printf("%s and %s are %s\n", hq_device_name(here), name, peers ? "peers" : "not peers");

    hq_queue *near = named_queue(here, 0, "near");
    hq_queue *far = named_queue(there, 0, "far");
    hq_buffer *on_host = new_buffer(here, SIZE, HQ_BUFFER_HOST | HQ_BUFFER_ORDERED);
    hq_buffer *local = new_buffer(here, SIZE, HQ_BUFFER_ORDERED);
    hq_buffer *remote = new_buffer(there, SIZE, HQ_BUFFER_ORDERED);
    unsigned char *bytes = (unsigned char *)hq_buffer_data(on_host);
    for (size_t i = 0; i < SIZE; i++)
        bytes[i] = pattern(i);

    must(hq_queue_copy(near, local, 0, on_host, 0, SIZE));
    must(hq_queue_copy(far, remote, 0, local, 0, SIZE));
    must(hq_queue_fill(near, local, 0, BLANK, SIZE));
    must(hq_queue_copy_2d(near, local, 0, PITCH, remote, 0, PITCH, WIDTH, ROWS));
    must(hq_queue_copy(near, on_host, 0, local, 0, SIZE));
    must(hq_buffer_sync(on_host, HQ_READ, HQ_FOREVER));
    size_t wrong = 0;
    for (size_t i = 0; i < SIZE; i++)
        wrong += bytes[i] != (i % PITCH < WIDTH ? pattern(i) : BLANK);

    hq_buffer_release(remote);
    hq_buffer_release(local);
    hq_buffer_release(on_host);
    hq_queue_release(far);
    hq_queue_release(near);
    must(hq_shutdown(HQ_FOREVER));
    return verdict(wrong, "bytes after the round trip");
}
