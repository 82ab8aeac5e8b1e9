#include "check/clock.h"

#include <stdlib.h>
#include <string.h>

enum { SLOTS_AT_ONCE = 8 };

static bool make_room(hqi_clock *clock, unsigned size) {
    if (size <= clock->size)
        return true;
    size = (unsigned)hqi_round_up(size, SLOTS_AT_ONCE);
    uint64_t *ticks = hqi_check_realloc(clock->ticks, size * sizeof *ticks);
    if (!ticks)
        return false;
    memset(ticks + clock->size, 0, (size - clock->size) * sizeof *ticks);
    clock->ticks = ticks;
    clock->size = size;
    return true;
}

void hqi_clock_set(hqi_clock *clock, unsigned slot, uint64_t tick) {
    if (make_room(clock, slot + 1))
        clock->ticks[slot] = tick;
}

void hqi_clock_join(hqi_clock *clock, const hqi_clock *other) {
    if (!clock->empty_wait)
        clock->empty_wait = other->empty_wait;
    if (!make_room(clock, other->size))
        return;
    for (unsigned i = 0; i < other->size; i++)
        clock->ticks[i] = other->ticks[i] > clock->ticks[i] ? other->ticks[i] : clock->ticks[i];
}

bool hqi_clock_covers(const hqi_clock *clock, const hqi_clock *other) {
    for (unsigned i = 0; i < other->size; i++) {
        if (hqi_clock_at(clock, i) < other->ticks[i])
            return false;
    }
    return true;
}

void hqi_clock_clear(hqi_clock *clock) {
    free(clock->ticks);
    *clock = (hqi_clock){0};
}

hqi_moment *hqi_moment_create(void) {
    hqi_moment *moment = hqi_check_malloc(sizeof *moment);
    if (moment)
        *moment = (hqi_moment){.refs = 1};
    return moment;
}

hqi_moment *hqi_moment_retain(hqi_moment *moment) {
    if (moment)
        hqi_refs_add(&moment->refs, 1);
    return moment;
}

void hqi_moment_release(hqi_moment *moment) {
    if (moment && hqi_refs_drop(&moment->refs)) {
        hqi_clock_clear(&moment->clock);
        free(moment);
    }
}

void hqi_moment_advance(hqi_moment **moment, const hqi_clock *clock) {
    hqi_moment *old = *moment;
    if (old && hqi_clock_covers(&old->clock, clock))
        return;
    if (!old || atomic_load(&old->refs) > 1) {
        hqi_moment *copy = hqi_moment_create();
        if (!copy)
            return;
        if (old)
            hqi_clock_join(&copy->clock, &old->clock);
        hqi_moment_release(old);
        *moment = copy;
    }
    hqi_clock_join(&(*moment)->clock, clock);
    (*moment)->clock.empty_wait = NULL; /* or it would be on the way to all later work */
}

void hqi_moment_join(hqi_moment *moment, const hqi_moment *other) {
    if (!moment || !other)
        return;
    hqi_lock_take(&hqi_check_lock);
    hqi_clock_join(&moment->clock, &other->clock);
    hqi_lock_give(&hqi_check_lock);
}
