#include "stand_in.h"

#include <hq/backend.h>

#include <math.h>
#include <stdatomic.h>
#include <time.h>

/* A stream or an event. */
typedef struct {
    _Atomic(double) ends_ns;
} moment;

static _Atomic(double) held_since_ns = INFINITY;

static double later(double a, double b) {
    return a > b ? a : b;
}

/* When work that is given to the stream now would begin. */
static double next_start(const moment *stream) {
    return later(stream->ends_ns, now_ns());
}

static hq_status query(const moment *self) {
    const double ends_ns = self->ends_ns;
    return ends_ns < held_since_ns && ends_ns <= now_ns() ? HQ_OK : HQ_NOT_READY;
}

static hq_status allocate(size_t size, void **out) {
    *out = calloc(1, size);
    return *out ? HQ_OK : hq_backend_fail(HQ_ERR_NO_MEMORY, 0, "out of memory");
}

static hq_status load(unsigned *device_count) {
    *device_count = 1;
    return HQ_OK;
}

static hq_status open_device(hq_backend_site *site) {
    site->traits = HQ_BACKEND_CROSS_DEVICE_WAIT;
    return HQ_OK;
}

static hq_status stream_create(hq_backend_site *site, bool high_priority) {
    (void)high_priority;
    return allocate(sizeof(moment), &site->stream);
}

static void stream_destroy(const hq_backend_site *site) {
    free(site->stream);
}

static hq_status stream_query(const hq_backend_site *site) {
    return query(site->stream);
}

static hq_status stream_sync(const hq_backend_site *site) {
    while (query(site->stream) != HQ_OK)
        nanosleep(&(struct timespec){.tv_nsec = 100000}, NULL);
    return HQ_OK;
}

static hq_status stream_wait(const hq_backend_site *site, void *event) {
    moment *stream = site->stream;
    stream->ends_ns = later(stream->ends_ns, ((const moment *)event)->ends_ns);
    return HQ_OK;
}

static hq_status event_create(const hq_backend_site *site, bool timing, void **event) {
    (void)site;
    (void)timing;
    return allocate(sizeof(moment), event);
}

static void event_destroy(const hq_backend_site *site, void *event) {
    (void)site;
    free(event);
}

static hq_status event_record(const hq_backend_site *site, void **event) {
    ((moment *)*event)->ends_ns = next_start(site->stream);
    return HQ_OK;
}

static hq_status event_query(const hq_backend_site *site, void *event) {
    (void)site;
    return query(event);
}

static hq_status memory_alloc(const hq_backend_site *site, size_t size, hq_backend_memory *memory) {
    (void)site;
    return allocate(size, &memory->native);
}

static void memory_free(const hq_backend_site *site, const hq_backend_memory *memory) {
    (void)site;
    free(memory->native);
}

/* The table needs a way to copy, though no workload copies. */
static hq_status copy_async(const hq_backend_site *site, hq_backend_place dst, hq_backend_place src,
                            size_t size) {
    (void)site;
    (void)dst;
    (void)src;
    (void)size;
    return hq_backend_fail(HQ_ERR_UNSUPPORTED, 0, "the stand-in moves no data");
}

hq_device *stand_in_open(void) {
    /* The size ends at the last entry of hq 1.0, which refuses a longer table. */
    static const hq_backend table = {
        .size = offsetof(hq_backend, fill_async) + sizeof table.fill_async,
        .name = "stand_in",
        .load = load,
        .open = open_device,
        .stream_create = stream_create,
        .stream_destroy = stream_destroy,
        .stream_sync = stream_sync,
        .stream_query = stream_query,
        .stream_wait = stream_wait,
        .event_create = event_create,
        .event_destroy = event_destroy,
        .event_record = event_record,
        .event_query = event_query,
        .memory_alloc = memory_alloc,
        .memory_free = memory_free,
        .copy_async = copy_async,
    };
    static hq_device *device;
    if (!device) {
        MUST(hq_backend_register(&table));
        MUST(hq_device_open(table.name, &device));
    }
    return device;
}

typedef struct {
    double length_ns;
    double ends_ns;
} kernel;

static int enqueue(void *stream, void *arg) {
    kernel *self = arg;
    self->ends_ns = next_start(stream) + self->length_ns;
    ((moment *)stream)->ends_ns = self->ends_ns;
    return 0;
}

double stand_in_launch(hq_queue *queue, double ns) {
    kernel launched = {.length_ns = ns};
    MUST(hq_queue_launch(queue, enqueue, &launched, 0));
    VERIFY(launched.ends_ns > 0);
    return launched.ends_ns;
}

void stand_in_hold(bool held) {
    held_since_ns = held ? now_ns() : INFINITY;
}
