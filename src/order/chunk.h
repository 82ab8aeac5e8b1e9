/* The memory that holds operations, in a few sizes, and a bounded cache of it.
 *
 * Without the cache, malloc would give each drained backlog back to the kernel, and the next burst
 * would pay for page faults and for flushing the other cores' address translations. */
#pragma once

#include "base/util.h"

enum { HQI_SMALLEST_CHUNK = 1000, HQI_LARGEST_CHUNK = 32000 };

/* Enough for any operation. A 32-bit system may align a 64-bit count more than a pointer. */
#define HQI_OP_ALIGNMENT 8

typedef struct hqi_chunk {
    struct hqi_chunk *next; /* in the cache */
    size_t size;
    _Alignas(HQI_OP_ALIGNMENT) char bytes[];
} hqi_chunk;

/* Has at least `size` bytes; NULL without memory. */
hqi_chunk *hqi_chunk_take(size_t size);

/* Accepts NULL. */
void hqi_chunk_give(hqi_chunk *chunk);

void hqi_chunks_trim(void);
