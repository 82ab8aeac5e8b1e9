/* Sends bytes through each kind of copy again and again, with the next call failing each time. The
 * simulator aborts if memory is freed that queued work still uses. */
#include "faults.h"
#include "inject.h"
#include "sim.h"

enum { PIECE = 2 << 20, ROWS = 66, PITCH = 128, WIDTH = 64, SMALL = ROWS * PITCH };
enum { OWN, CPU, QUEUES };
enum { NEAR, FAR, PINNED, PAGEABLE, BUFFERS };

typedef struct {
    hq_queue *queues[QUEUES];
    hq_buffer *buffers[BUFFERS];
} rig;

static bool create_all(rig *self, size_t size) {
    hq_device *device = NULL;
    hq_device *other = NULL;
    hq_device *cpu = NULL;
    return works(hq_device_open(device_name, &device)) &&
           works(hq_device_open(hq_device_backend(device), &other)) &&
           works(hq_device_open("cpu:2", &cpu)) &&
           works(hq_queue_create(device, 0, &self->queues[OWN])) &&
           works(hq_queue_create(cpu, HQ_QUEUE_BLOCKING, &self->queues[CPU])) &&
           works(hq_buffer_create(device, size, HQ_BUFFER_DEVICE, &self->buffers[NEAR])) &&
           works(hq_buffer_create(other, size, HQ_BUFFER_DEVICE, &self->buffers[FAR])) &&
           works(hq_buffer_create(device, SMALL, HQ_BUFFER_HOST, &self->buffers[PINNED])) &&
           works(hq_buffer_create(cpu, SMALL, HQ_BUFFER_HOST, &self->buffers[PAGEABLE]));
}

/* True if all of it has worked. The first two rows of PINNED then hold sevens. */
static bool pass_bytes_on(const rig *self, size_t size, size_t rows) {
    hq_queue *own = self->queues[OWN];
    hq_queue *cpu = self->queues[CPU];
    hq_buffer *const *b = self->buffers;
    return works(hq_queue_fill(own, b[FAR], size - SMALL, 7, SMALL)) &&
           works(hq_queue_copy(own, b[NEAR], 0, b[FAR], 0, size)) &&
           works(hq_queue_copy_2d(own, b[NEAR], size - SMALL + WIDTH, PITCH, b[NEAR], size - SMALL,
                                  PITCH, WIDTH, rows)) &&
           works(hq_queue_copy_2d(own, b[PAGEABLE], 0, PITCH, b[NEAR], size - SMALL + WIDTH, PITCH,
                                  WIDTH, 2)) &&
           works(hq_queue_sync(own, HQ_FOREVER)) &&
           works(hq_queue_copy_2d(cpu, b[NEAR], 0, PITCH, b[PAGEABLE], 0, PITCH, WIDTH, 2)) &&
           works(hq_queue_copy_2d(cpu, b[FAR], 0, PITCH, b[NEAR], 0, PITCH, WIDTH, 2)) &&
           works(hq_queue_copy_2d(cpu, b[PINNED], 0, WIDTH, b[FAR], 0, PITCH, WIDTH, 2));
}

static void fail_each_call(fault_kind kind, size_t size, size_t rows) {
    const long allocations = live_allocations();
    long skipped = 0;
    for (bool struck = true; struck; skipped++) {
        rig self = {0};
        inject(kind, skipped);
        const bool whole = create_all(&self, size) && pass_bytes_on(&self, size, rows);
        EXPECT(!whole || all_bytes_are(self.buffers[PINNED], 0, (size_t)2 * WIDTH, 7));
        for (size_t i = 0; i < BUFFERS; i++)
            hq_buffer_release(self.buffers[i]);
        for (size_t i = 0; i < QUEUES; i++)
            hq_queue_release(self.queues[i]);
        works(hq_shutdown(HQ_FOREVER));
        struck = stop_injecting();
        OK(hq_shutdown(HQ_FOREVER));
        EXPECT(live_allocations() == allocations && sim_objects() == 0 && sim_allocations() == 0);
        EXPECT(struck || whole);
    }
    EXPECT(skipped > 2 || !strcmp(device_name, "cpu"));
}

TEST_EACH(every_failure_of_a_direct_copy_is_clean, FAULT_KINDS) {
    fail_each_call((fault_kind)variant, SMALL, 2);
}

TEST_EACH(every_failure_of_a_staged_or_row_by_row_copy_is_clean, FAULT_KINDS) {
    sim_options.no_peers = sim_options.no_rects = true;
    fail_each_call((fault_kind)variant, PIECE + SMALL, ROWS);
}
