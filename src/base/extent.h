/* Which bytes of some memory: `rows` runs of `width` bytes that start `pitch` apart. */
#pragma once

#include "base/util.h"

/* With more than one row, the pitch is at least the width. Its end does not overflow. */
typedef struct hqi_extent {
    uintptr_t start;
    size_t width;
    size_t pitch;
    size_t rows;
} hqi_extent;

static inline hqi_extent hqi_extent_of(uintptr_t start, size_t size) {
    return (hqi_extent){start, size, size, 1};
}

static inline bool hqi_extent_is_empty(hqi_extent extent) {
    return extent.width == 0 || extent.rows == 0;
}

/* Just past the last byte of one that is not empty. */
static inline uintptr_t hqi_extent_end(hqi_extent extent) {
    return extent.start + (extent.rows - 1) * extent.pitch + extent.width;
}

/* The first run of bytes that both have; empty if there is none. */
hqi_extent hqi_extents_meet(hqi_extent a, hqi_extent b);
