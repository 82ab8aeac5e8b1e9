#include "slab.h"

#include "../must.h"

#include <string.h>

enum { OWN_SIZE = SLAB_CELLS * CELL };

static uint32_t initial_value(size_t position) {
    return (uint32_t)(position * position * 2654435761U) >> 4;
}

void slab_open(slab *self, const char *device_name, size_t index) {
    hq_device *device = NULL;
    must(hq_device_open(device_name, &device));
    *self = (slab){.index = index,
                   .kernels = kernels_open(device),
                   .edges = named_queue(device, HQ_QUEUE_IO, "edges"), /* MPI polls on it */
                   .interior = named_queue(device, HQ_QUEUE_COMPUTE, "interior")};
    for (size_t i = 0; i < 2; i++) {
        must(hq_buffer_create(device, OWN_SIZE + 2 * CELL, HQ_BUFFER_DEVICE, &self->cells[i]));
        must(hq_buffer_create(device, (size_t)2 * CELL, HQ_BUFFER_HOST, &self->outgoing[i]));
    }
    must(hq_buffer_create(device, OWN_SIZE, HQ_BUFFER_HOST, &self->staging));
    must(hq_event_create(device, 0, &self->sent));
    must(hq_event_create(device, 0, &self->stepped));
    uint32_t *values = hq_buffer_data(self->staging);
    for (size_t i = 0; i < SLAB_CELLS; i++)
        values[i] = initial_value(index * SLAB_CELLS + i);
    must(hq_queue_copy(self->edges, self->cells[0], CELL, self->staging, 0, OWN_SIZE));
    must(hq_event_record(self->stepped, self->edges));
}

static void smooth(const slab *self, hq_queue *queue, int step, uint32_t first, uint32_t end) {
    must(kernels_launch(self->kernels, queue, KERNEL_SMOOTH, self->cells[step % 2],
                        self->cells[1 - step % 2], first, end));
}

void slab_begin_step(slab *self, int step) {
    hq_buffer *outgoing = self->outgoing[step % 2];
    must(hq_queue_copy(self->edges, outgoing, 0, self->cells[step % 2], CELL, CELL));
    must(hq_queue_copy(self->edges, outgoing, CELL, self->cells[step % 2], OWN_SIZE, CELL));
    must(hq_event_record(self->sent, self->edges));
    must(hq_queue_wait_event(self->interior, self->stepped));
    smooth(self, self->interior, step, 2, SLAB_CELLS);
    must(hq_event_record(self->stepped, self->interior));
}

void slab_receive(slab *self, int step, side ghost, hq_buffer *from, side edge) {
    must(hq_queue_copy(self->edges, self->cells[step % 2], ghost == LEFT ? 0 : OWN_SIZE + CELL,
                       from, edge == LEFT ? 0 : CELL, CELL));
}

void slab_end_step(slab *self, int step) {
    smooth(self, self->edges, step, 1, 2);
    smooth(self, self->edges, step, SLAB_CELLS, SLAB_CELLS + 1);
    must(hq_queue_wait_event(self->edges, self->stepped));
    must(hq_event_record(self->stepped, self->edges));
}

static bool matches_serial_run(const uint32_t *values, size_t index, size_t count) {
    const size_t size = count * SLAB_CELLS;
    uint32_t *both = calloc(2 * size, CELL);
    if (!both)
        return false;
    for (size_t i = 0; i < size; i++)
        both[i] = initial_value(i);
    for (size_t step = 0; step < STEPS; step++) {
        const uint32_t *now = both + step % 2 * size;
        uint32_t *next = both + (step + 1) % 2 * size;
        for (size_t i = 0; i < size; i++)
            next[i] = (now[i ? i - 1 : size - 1] + 2 * now[i] + now[i + 1 < size ? i + 1 : 0]) / 4;
    }
    const bool same = !memcmp(values, both + STEPS % 2 * size + index * SLAB_CELLS, OWN_SIZE);
    free(both);
    return same;
}

bool slab_check_and_close(slab *self, size_t count) {
    must(hq_queue_copy(self->edges, self->staging, 0, self->cells[STEPS % 2], CELL, OWN_SIZE));
    must(hq_queue_sync(self->edges, HQ_FOREVER));
    const bool right = matches_serial_run(hq_buffer_data(self->staging), self->index, count);
    printf("slab %zu on %s: %s the serial result\n", self->index,
           hq_device_name(hq_queue_device(self->edges)), right ? "matches" : "DIFFERS FROM");
    for (size_t i = 0; i < 2; i++) {
        hq_buffer_release(self->cells[i]);
        hq_buffer_release(self->outgoing[i]);
    }
    hq_buffer_release(self->staging);
    hq_event_release(self->sent);
    hq_event_release(self->stepped);
    hq_queue_release(self->interior);
    hq_queue_release(self->edges);
    kernels_close(self->kernels);
    return right;
}
