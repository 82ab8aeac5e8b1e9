/* A halo exchange on a grid of tiles, across devices of any mix of back ends. The host gives all
 * steps at once and waits only at the end. Usage: halo [DEVICE...] */
#include "../must.h"
#include "tile.h"

enum { MAX_TILES = 16 };

/* Straight from the neighbour's device, and a column is one copy like a row. The wait also shows
 * that the neighbour has read the edge which this step is about to overwrite. */
static void fetch(const tile *self, int step, side from, const tile *neighbour) {
    must(hq_queue_wait_event(self->edges, neighbour->stepped));
    tile_copy(self, tile_ghosts(self, step, from), tile_edge(neighbour, step, opposite(from)));
}

int main(int argc, char **argv) {
    static const char *const defaults[] = {"cpu:0", "cpu:1", "auto", "auto"};
    const size_t count = argc > 1 ? (size_t)argc - 1 : sizeof defaults / sizeof *defaults;
    if (count > MAX_TILES) {
        fprintf(stderr, "halo: at most %d devices\n", MAX_TILES);
        return EXIT_FAILURE;
    }
    static tile tiles[MAX_TILES];
    for (size_t i = 0; i < count; i++)
        tile_open(&tiles[i], argc > 1 ? argv[i + 1] : defaults[i], i, count);
    for (int step = 0; step < STEPS; step++) {
        for (size_t i = 0; i < count; i++) {
            tile_begin_step(&tiles[i], step);
            for (side each = LEFT; each < SIDES; each++)
                fetch(&tiles[i], step, each, &tiles[tile_neighbour(&tiles[i], each)]);
        }
        for (size_t i = 0; i < count; i++)
            tile_end_step(&tiles[i], step);
    }
    bool right = true;
    for (size_t i = 0; i < count; i++)
        right &= tile_check_and_close(&tiles[i]);
    must(hq_shutdown(HQ_FOREVER));
    return right ? EXIT_SUCCESS : EXIT_FAILURE;
}
