#include "order/chunk.h"

#include "base/lock.h"

#include <stdlib.h>

enum { SHELVES = 6, BYTES_PER_SHELF = 1 << 20 };

_Static_assert(HQI_SMALLEST_CHUNK << (SHELVES - 1) == HQI_LARGEST_CHUNK, "sizes double");

typedef struct {
    _Alignas(HQI_CACHE_LINE) hqi_lock lock;
    hqi_chunk *first;
    size_t bytes;
} shelf;

static shelf shelves[SHELVES];

/* Rounds `size` up to that shelf's. NULL for a size beyond the largest. */
static shelf *shelf_for(size_t *size) {
    for (size_t i = 0; i < SHELVES; i++) {
        if (*size <= (size_t)HQI_SMALLEST_CHUNK << i) {
            *size = (size_t)HQI_SMALLEST_CHUNK << i;
            return &shelves[i];
        }
    }
    return NULL;
}

static hqi_chunk *pop(shelf *from) {
    hqi_lock_take(&from->lock);
    hqi_chunk *chunk = from->first;
    if (chunk) {
        from->first = chunk->next;
        from->bytes -= chunk->size;
    }
    hqi_lock_give(&from->lock);
    return chunk;
}

/* False if the shelf is full. */
static bool push(shelf *to, hqi_chunk *chunk) {
    hqi_lock_take(&to->lock);
    const bool room = to->bytes + chunk->size <= BYTES_PER_SHELF;
    if (room) {
        chunk->next = to->first;
        to->first = chunk;
        to->bytes += chunk->size;
    }
    hqi_lock_give(&to->lock);
    return room;
}

hqi_chunk *hqi_chunk_take(size_t size) {
    shelf *from = shelf_for(&size);
    hqi_chunk *chunk = from ? pop(from) : NULL;
    if (!chunk)
        chunk = malloc(sizeof *chunk + size);
    if (chunk)
        chunk->size = size;
    return chunk;
}

void hqi_chunk_give(hqi_chunk *chunk) {
    /* Only a free makes the thread sanitizer forget the tasks that had their arguments here. */
    shelf *to = chunk && !hqi_sanitizer_needs_help() ? shelf_for(&chunk->size) : NULL;
    if (!to || !push(to, chunk))
        free(chunk);
}

void hqi_chunks_trim(void) {
    for (size_t i = 0; i < SHELVES; i++) {
        for (hqi_chunk *chunk; (chunk = pop(&shelves[i]));)
            free(chunk);
    }
}
