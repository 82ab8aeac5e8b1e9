/* Dealing out the pieces of a parallel loop.
 *
 * Each thread of a loop has a share: a run of pieces, in one atomic word on its own cache line. It
 * takes pieces from its own share, and then from the others'. So threads share nothing while the
 * pieces are even, and get the same items in each loop of a series. */
#pragma once

#include "base/util.h"

enum { HQI_MAX_PIECES = UINT16_MAX };

typedef struct hqi_share {
    _Alignas(
        HQI_CACHE_LINE) _Atomic(uint64_t) word; /* the loop's number, the end, the next piece */
} hqi_share;

/* How a loop's items are cut up. */
typedef struct hqi_cut {
    size_t count;
    size_t piece_size;
    unsigned pieces;
} hqi_cut;

static inline size_t hqi_divide_up(size_t count, size_t divisor) {
    return count / divisor + (count % divisor != 0);
}

/* `count` is not 0. Without a grain there are enough pieces to even out uneven ones. With one there
 * are never so many that dealing them out would cost more than fine balance gains. */
static inline hqi_cut hqi_cut_up(size_t count, size_t grain, unsigned threads) {
    const size_t most = hqi_min((size_t)threads * (grain ? 1024 : 32), HQI_MAX_PIECES);
    const size_t least = count <= most ? 1 : hqi_divide_up(count, most);
    const size_t size = grain > least ? grain : least;
    return (hqi_cut){count, size, (unsigned)hqi_divide_up(count, size)};
}

static inline size_t hqi_piece_begin(const hqi_cut *cut, unsigned piece) {
    return piece < cut->pieces ? piece * cut->piece_size : cut->count;
}

/* Release: publishes the loop to whoever takes one of these pieces. */
static inline void hqi_share_fill(hqi_share *share, uint32_t loop, unsigned first, unsigned end) {
    atomic_store_explicit(&share->word, (uint64_t)loop << 32 | end << 16 | first,
                          memory_order_release);
}

static inline bool hqi_share_word_has_pieces(uint64_t word) {
    return (uint16_t)word != (uint16_t)(word >> 16);
}

static inline bool hqi_share_has_pieces(const hqi_share *share) {
    return hqi_share_word_has_pieces(atomic_load(&share->word));
}

static inline uint32_t hqi_share_loop(const hqi_share *share) {
    return (uint32_t)(atomic_load(&share->word) >> 32);
}

/* False if it has none left of the loop with that number. */
static inline bool hqi_share_take(hqi_share *share, uint32_t loop, unsigned *piece) {
    uint64_t word = atomic_load(&share->word);
    while (hqi_share_word_has_pieces(word) && word >> 32 == loop) {
        if (atomic_compare_exchange_weak(&share->word, &word, word + 1)) {
            *piece = (uint16_t)word;
            return true;
        }
    }
    return false;
}
