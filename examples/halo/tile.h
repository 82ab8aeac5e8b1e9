/* One device's share of a grid of cells that is smoothed step by step. The grid wraps around.
 *
 * A tile has a frame of ghost cells, which hold its neighbours' edges. The interior needs no
 * neighbour, so it has a queue of its own and runs while the edges are being exchanged. */
#pragma once

#include "../kernels/kernels.h"

enum { TILE_WIDTH = 512, TILE_HEIGHT = 128, STEPS = 50, CELL = sizeof(uint32_t) };

typedef enum { LEFT, RIGHT, TOP, BOTTOM, SIDES } side;

static inline side opposite(side one) {
    return (side)(one ^ 1);
}

/* A rectangle of cells in some buffer, in bytes. */
typedef struct {
    hq_buffer *buffer;
    size_t offset;
    size_t pitch;
    size_t width;
    size_t rows;
} strip;

typedef struct {
    size_t index;
    size_t across; /* how many tiles the grid has each way */
    size_t down;
    kernels kernels;
    hq_queue *edges;
    hq_queue *interior;
    hq_buffer *cells[2]; /* of even and odd steps */
    hq_buffer *on_host;
    hq_event *interior_done;
    hq_event *stepped; /* all cells of the next step are ready, and no neighbour's are being read */
} tile;

/* Opens one of `count` tiles, which form as square a grid as they can. */
void tile_open(tile *self, const char *device_name, size_t index, size_t count);
size_t tile_neighbour(const tile *self, side towards);

/* The tile's outermost cells on that side, and the ghost cells beyond them. */
strip tile_edge(const tile *self, int step, side which);
strip tile_ghosts(const tile *self, int step, side which);

/* On the edges' queue. The two have one shape, and may be on any devices. */
void tile_copy(const tile *self, strip to, strip from);

/* Between these two calls, the caller fills the ghost cells of all sides. */
void tile_begin_step(tile *self, int step);
void tile_end_step(tile *self, int step);

/* Says whether the cells are those of a serial run over the whole grid, and frees the tile. */
bool tile_check_and_close(tile *self);
