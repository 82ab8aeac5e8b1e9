/* The demo's pipeline in its short form: ordered buffers, and no event at all.
 * Usage: short_pipeline FILE. Prints the file's byte entropy. HQ_DEVICE names the device. */
#include "kernels/kernels.h"
#include "must.h"

#include <errno.h>
#include <math.h>
#include <string.h>
#include <sys/stat.h>

enum { SLOTS = 3, CHUNK = 1 << 20, VALUES = 256, COUNTS_SIZE = VALUES * sizeof(uint32_t) };

typedef struct {
    hq_buffer *host_bytes;
    hq_buffer *device_bytes;
    hq_buffer *device_counts;
    hq_buffer *host_counts;
} slot;

static FILE *file;
static uint64_t totals[VALUES];

typedef struct {
    void *bytes;
    size_t size;
} chunk;

static int read_chunk(void *arg) {
    const chunk *c = arg;
    if (fread(c->bytes, 1, c->size, file) == c->size)
        return 0;
    const int error = ferror(file) ? errno : ENODATA;
    return hq_task_fail(error, "%s", strerror(error));
}

static int merge_chunk(void *counts) {
    for (size_t i = 0; i < VALUES; i++)
        totals[i] += ((const uint32_t *)counts)[i];
    return 0;
}

static void run_task(hq_queue *queue, const char *name, hq_task_fn task, void *arg, size_t arg_size,
                     hq_use use) {
    must(hq_queue_enqueue(queue, &(hq_work){.size = sizeof(hq_work),
                                            .task = task,
                                            .arg = arg,
                                            .arg_size = arg_size,
                                            .name = name,
                                            .uses = &use,
                                            .use_count = 1}));
}

static hq_buffer *ordered(hq_device *device, size_t size, unsigned flags) {
    hq_buffer *buffer = NULL;
    must(hq_buffer_create(device, size, flags | HQ_BUFFER_ORDERED, &buffer));
    return buffer;
}

static void count_bytes(hq_device *device, uint64_t file_size) {
    hq_device *host = NULL;
    must(hq_device_open("cpu", &host));
    const kernels code = kernels_open(device);
    hq_queue *read = named_queue(host, HQ_QUEUE_IO, "read");
    hq_queue *upload = named_queue(device, HQ_QUEUE_COMPUTE, "upload");
    hq_queue *compute = named_queue(device, HQ_QUEUE_COMPUTE, "compute");
    hq_queue *merge = named_queue(host, HQ_QUEUE_COMPUTE, "merge");
    slot slots[SLOTS];
    for (slot *s = slots; s < slots + SLOTS; s++)
        *s = (slot){ordered(device, CHUNK, HQ_BUFFER_HOST), ordered(device, CHUNK, 0),
                    ordered(device, COUNTS_SIZE, 0), ordered(device, COUNTS_SIZE, HQ_BUFFER_HOST)};

    /* Written as if it were serial. Each step waits for the buffers that it names, and so a slot is
     * not refilled until its last chunk has left it. */
    for (uint64_t offset = 0; offset < file_size; offset += CHUNK) {
        const slot *s = &slots[offset / CHUNK % SLOTS];
        const uint32_t size = file_size - offset < CHUNK ? (uint32_t)(file_size - offset) : CHUNK;
        run_task(read, "read", read_chunk, &(chunk){hq_buffer_data(s->host_bytes), size},
                 sizeof(chunk), (hq_use){.buffer = s->host_bytes, .access = HQ_WRITE});
        must(hq_queue_copy(upload, s->device_bytes, 0, s->host_bytes, 0, size));
        must(hq_queue_fill(compute, s->device_counts, 0, 0, COUNTS_SIZE));
        must(kernels_launch(code, compute, KERNEL_HISTOGRAM, s->device_bytes, s->device_counts, 0,
                            size));
        must(hq_queue_copy(compute, s->host_counts, 0, s->device_counts, 0, COUNTS_SIZE));
        run_task(merge, "merge", merge_chunk, hq_buffer_data(s->host_counts), 0,
                 (hq_use){.buffer = s->host_counts, .access = HQ_READ});
    }
    must(hq_queue_sync(merge, HQ_FOREVER)); /* a failed read has followed the data to here */

    for (slot *s = slots; s < slots + SLOTS; s++) {
        hq_buffer_release(s->host_bytes);
        hq_buffer_release(s->device_bytes);
        hq_buffer_release(s->device_counts);
        hq_buffer_release(s->host_counts);
    }
    hq_queue_release(read);
    hq_queue_release(upload);
    hq_queue_release(compute);
    hq_queue_release(merge);
    kernels_close(code);
    must(hq_shutdown(HQ_FOREVER));
}

int main(int argc, char **argv) {
    if (argc != 2) {
        fputs("Usage: [HQ_DEVICE=NAME] short_pipeline FILE\n", stderr);
        return 2;
    }
    file = fopen(argv[1], "rb");
    struct stat facts;
    if (!file || fstat(fileno(file), &facts) != 0) {
        fprintf(stderr, "short_pipeline: %s: %s\n", argv[1], strerror(errno));
        return EXIT_FAILURE;
    }
    hq_device *device = NULL;
    must(hq_device_open(NULL, &device));
    count_bytes(device, (uint64_t)facts.st_size);
    fclose(file);
    double bits = 0;
    for (size_t i = 0; i < VALUES; i++) {
        const double share = (double)totals[i] / (double)facts.st_size;
        bits += totals[i] ? share * log2(1 / share) : 0;
    }
    printf("entropy: %.6f bits per byte\n", bits);
    return EXIT_SUCCESS;
}
