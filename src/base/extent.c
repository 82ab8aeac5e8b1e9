#include "base/extent.h"

/* The first row that ends after `address`, which lies before the extent's end. */
static size_t row_after(hqi_extent extent, uintptr_t address) {
    const uintptr_t first_end = extent.start + extent.width;
    return address < first_end ? 0 : (address - first_end) / extent.pitch + 1;
}

hqi_extent hqi_extents_meet(hqi_extent a, hqi_extent b) {
    if (hqi_extent_is_empty(a) || hqi_extent_is_empty(b) || hqi_extent_end(a) <= b.start)
        return (hqi_extent){0};
    const size_t first = row_after(a, b.start);
    /* With equal pitches, each later row lies to the other's rows as the second does. */
    const size_t rows = a.pitch == b.pitch ? hqi_min(a.rows - first, 2U) : a.rows - first;
    for (size_t row = first; row < first + rows; row++) {
        const uintptr_t own = a.start + row * a.pitch;
        if (own >= hqi_extent_end(b))
            break;
        const uintptr_t other = b.start + row_after(b, own) * b.pitch;
        const uintptr_t start = own > other ? own : other;
        const uintptr_t end = hqi_min(own + a.width, other + b.width);
        if (start < end)
            return hqi_extent_of(start, end - start);
    }
    return (hqi_extent){0};
}
