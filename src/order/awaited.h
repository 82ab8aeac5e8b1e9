/* The latest count that one queue has waited for on each of a few others. It forgets freely. */
#pragma once

#include "order/timeline.h"

/* Starts as all zeroes. */
typedef struct hqi_awaited {
    struct {
        uint64_t timeline; /* not its address, which a later one may have */
        uint64_t count;
    } entries[8];
} hqi_awaited;

static inline uint64_t hqi_awaited_id(const hqi_timeline *timeline) {
    return hqi_hash(timeline->default_prefix) + timeline->serial;
}

static inline bool hqi_awaited_covers(const hqi_awaited *awaited, const hqi_timeline *timeline,
                                      uint64_t count) {
    const uint64_t id = hqi_awaited_id(timeline);
    const size_t at = id % HQI_COUNT(awaited->entries);
    return awaited->entries[at].timeline == id && awaited->entries[at].count >= count;
}

static inline void hqi_awaited_note(hqi_awaited *awaited, const hqi_timeline *timeline,
                                    uint64_t count) {
    if (hqi_awaited_covers(awaited, timeline, count))
        return;
    const uint64_t id = hqi_awaited_id(timeline);
    const size_t at = id % HQI_COUNT(awaited->entries);
    awaited->entries[at].timeline = id;
    awaited->entries[at].count = count;
}
