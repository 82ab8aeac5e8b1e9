/* A buffer's shadow: the uses that later work may still race with. Unless a comment says otherwise,
 * all of this is under the checker's lock. */
#pragma once

#include "base/extent.h"
#include "check/clock.h"
#include "check/deed.h"

typedef struct hqi_shadow hqi_shadow;

/* Which memory a buffer is. */
typedef struct hqi_whereabouts {
    const char *device; /* its name */
    void *native;
    size_t size;
    bool host;
    bool wrapped; /* so that another buffer may be the same memory */
    bool ordered;
} hqi_whereabouts;

typedef struct hqi_touch {
    hqi_shadow *shadow; /* owned */
    hqi_extent extent;  /* from the start of the buffer */
    bool writes;
} hqi_touch;

/* Gives a reference to `*own`, which is a buffer's and is made on the first call. */
hqi_shadow *hqi_shadow_get(hqi_shadow **own, const hqi_whereabouts *whereabouts);
void hqi_shadow_release(hqi_shadow *shadow);

/* The buffer is gone, or has been handed out anew. Takes the lock itself. */
void hqi_shadow_forget(hqi_shadow **own);

/* For an ordered buffer: makes `clock` follow the uses that one of this kind waits for. */
void hqi_shadow_acquire(const hqi_shadow *shadow, bool writes, hqi_clock *clock);

/* For an ordered buffer: such a use has ended, with this clock. */
void hqi_shadow_publish(hqi_shadow *shadow, bool writes, const hqi_clock *clock);

/* Reports what the touch races with. Drops uses that `floor` follows, as all later work does. */
void hqi_shadow_check(const hqi_touch *touch, const hqi_deed *deed, const hqi_clock *clock,
                      const hqi_clock *floor);

/* Remembers it, at that tick of the doer's slot. */
void hqi_shadow_add(const hqi_touch *touch, hqi_deed *deed, uint64_t tick);

/* Drops such uses from all shadows, to free slots. Does so seldom enough to cost little. */
void hqi_shadows_sweep(const hqi_clock *floor);
