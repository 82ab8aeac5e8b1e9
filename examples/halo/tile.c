#include "tile.h"

#include "../must.h"

#include <string.h>

/* In cells, with the ghosts. */
enum { PITCH = TILE_WIDTH + 2, ROWS = TILE_HEIGHT + 2 };

static const kernel_area own_cells = {1, 1, TILE_WIDTH, TILE_HEIGHT, PITCH};

static uint32_t initial_value(size_t x, size_t y) {
    return (uint32_t)((x * x + 7 * x * y + y * y * y) * 2654435761U) >> 4;
}

static size_t left_of(const tile *self) {
    return self->index % self->across * TILE_WIDTH;
}

static size_t top_of(const tile *self) {
    return self->index / self->across * TILE_HEIGHT;
}

static strip strip_of(const tile *self, int step, kernel_area area) {
    return (strip){self->cells[step % 2], ((size_t)area.y * PITCH + area.x) * CELL,
                   (size_t)PITCH * CELL, (size_t)area.width * CELL, area.height};
}

static strip host_strip(const tile *self) {
    const size_t width = (size_t)TILE_WIDTH * CELL;
    return (strip){self->on_host, 0, width, width, TILE_HEIGHT};
}

void tile_copy(const tile *self, strip to, strip from) {
    must(hq_queue_copy_2d(self->edges, to.buffer, to.offset, to.pitch, from.buffer, from.offset,
                          from.pitch, from.width, from.rows));
}

void tile_open(tile *self, const char *device_name, size_t index, size_t count) {
    size_t down = 1;
    for (size_t tried = 2; tried * tried <= count; tried++)
        down = count % tried == 0 ? tried : down;
    hq_device *device = NULL;
    must(hq_device_open(device_name, &device));
    *self = (tile){.index = index,
                   .across = count / down,
                   .down = down,
                   .kernels = kernels_open(device),
                   .edges = named_queue(device, HQ_QUEUE_IO, "edges"), /* MPI polls on it */
                   .interior = named_queue(device, HQ_QUEUE_COMPUTE, "interior")};
    for (size_t i = 0; i < 2; i++)
        must(hq_buffer_create(device, (size_t)PITCH * ROWS * CELL, HQ_BUFFER_DEVICE,
                              &self->cells[i]));
    must(hq_buffer_create(device, (size_t)TILE_WIDTH * TILE_HEIGHT * CELL, HQ_BUFFER_HOST,
                          &self->on_host));
    must(hq_event_create(device, 0, &self->interior_done));
    must(hq_event_create(device, 0, &self->stepped));
    uint32_t *values = hq_buffer_data(self->on_host);
    for (size_t y = 0; y < TILE_HEIGHT; y++) {
        for (size_t x = 0; x < TILE_WIDTH; x++)
            values[y * TILE_WIDTH + x] = initial_value(left_of(self) + x, top_of(self) + y);
    }
    tile_copy(self, strip_of(self, 0, own_cells), host_strip(self));
    must(hq_event_record(self->stepped, self->edges));
}

size_t tile_neighbour(const tile *self, side towards) {
    const size_t right = towards == RIGHT ? 1 : towards == LEFT ? self->across - 1 : 0;
    const size_t below = towards == BOTTOM ? 1 : towards == TOP ? self->down - 1 : 0;
    return (self->index / self->across + below) % self->down * self->across +
           (self->index + right) % self->across;
}

/* The column or row that is `depth` cells from the outside of the frame. */
static kernel_area line(side which, uint32_t depth) {
    if (which == LEFT || which == RIGHT)
        return (kernel_area){which == LEFT ? depth : PITCH - 1 - depth, 1, 1, TILE_HEIGHT, PITCH};
    return (kernel_area){1, which == TOP ? depth : ROWS - 1 - depth, TILE_WIDTH, 1, PITCH};
}

strip tile_edge(const tile *self, int step, side which) {
    return strip_of(self, step, line(which, 1));
}

strip tile_ghosts(const tile *self, int step, side which) {
    return strip_of(self, step, line(which, 0));
}

static void smooth(const tile *self, hq_queue *queue, int step, kernel_area area) {
    must(kernels_smooth(self->kernels, queue, self->cells[step % 2], self->cells[1 - step % 2],
                        area));
}

void tile_begin_step(tile *self, int step) {
    must(hq_queue_wait_event(self->interior, self->stepped));
    smooth(self, self->interior, step, (kernel_area){2, 2, TILE_WIDTH - 2, TILE_HEIGHT - 2, PITCH});
    must(hq_event_record(self->interior_done, self->interior));
}

void tile_end_step(tile *self, int step) {
    for (side each = LEFT; each < SIDES; each++)
        smooth(self, self->edges, step, line(each, 1));
    must(hq_queue_wait_event(self->edges, self->interior_done));
    must(hq_event_record(self->stepped, self->edges));
}

static void step_serially(const uint32_t *now, uint32_t *next, size_t width, size_t height) {
    for (size_t y = 0; y < height; y++) {
        const uint32_t *row = now + y * width;
        const uint32_t *above = now + (y + height - 1) % height * width;
        const uint32_t *below = now + (y + 1) % height * width;
        for (size_t x = 0; x < width; x++)
            next[y * width + x] = (4 * row[x] + row[x ? x - 1 : width - 1] +
                                   row[x + 1 < width ? x + 1 : 0] + above[x] + below[x]) /
                                  8;
    }
}

static bool matches_serial_run(const tile *self) {
    const size_t width = self->across * TILE_WIDTH;
    const size_t height = self->down * TILE_HEIGHT;
    const size_t size = width * height;
    uint32_t *both = calloc(2 * size, CELL);
    if (!both)
        return false;
    for (size_t i = 0; i < size; i++)
        both[i] = initial_value(i % width, i / width);
    for (size_t step = 0; step < STEPS; step++)
        step_serially(both + step % 2 * size, both + (step + 1) % 2 * size, width, height);
    const uint32_t *expected = both + STEPS % 2 * size + top_of(self) * width + left_of(self);
    const uint32_t *values = hq_buffer_data(self->on_host);
    bool same = true;
    for (size_t y = 0; y < TILE_HEIGHT; y++)
        same &= !memcmp(values + y * TILE_WIDTH, expected + y * width, (size_t)TILE_WIDTH * CELL);
    free(both);
    return same;
}

bool tile_check_and_close(tile *self) {
    tile_copy(self, host_strip(self), strip_of(self, STEPS, own_cells));
    must(hq_queue_sync(self->edges, HQ_FOREVER));
    const bool right = matches_serial_run(self);
    printf("tile %zu of %zu by %zu on %s: %s the serial result\n", self->index, self->across,
           self->down, hq_device_name(hq_queue_device(self->edges)),
           right ? "matches" : "DIFFERS FROM");
    for (size_t i = 0; i < 2; i++)
        hq_buffer_release(self->cells[i]);
    hq_buffer_release(self->on_host);
    hq_event_release(self->interior_done);
    hq_event_release(self->stepped);
    hq_queue_release(self->interior);
    hq_queue_release(self->edges);
    kernels_close(self->kernels);
    return right;
}
