#include "check/shadow.h"

#include "base/list.h"

#include <stdlib.h>

enum { MAX_SCARS = 1024, SHADOWS_PER_SWEEP = 16 };

/* What is left of a use. */
typedef struct {
    hqi_extent extent; /* in the shadow's space */
    uint64_t tick;
    unsigned slot;
    bool writes;
    hqi_deed *deed; /* owned */
} scar;

struct hqi_shadow {
    hqi_link link;  /* in `wrapped` or `allocated` */
    hqi_link alias; /* in `aliased`, if `has_alias` */
    size_t refs;
    hqi_whereabouts where;
    bool current; /* its buffer still has it */
    bool has_alias;
    scar *scars; /* oldest first */
    size_t count;
    size_t capacity;
    size_t kept;       /* by the latest search for old ones */
    hqi_clock written; /* of an ordered buffer, like the next */
    hqi_clock used;
};

static hqi_list wrapped;
static hqi_list allocated;
static hqi_list aliased;
static size_t shadow_count;

/* Host memory is one space. Device memory may be a handle, and so each is a space of its own. */
static uintptr_t base_of(const hqi_shadow *shadow) {
    return shadow->where.host ? (uintptr_t)shadow->where.native : 0;
}

static bool share_memory(const hqi_shadow *a, const hqi_shadow *b) {
    if (!a->current || !b->current || a->where.host != b->where.host)
        return false;
    if (!a->where.host)
        return a->where.native == b->where.native && a->where.device == b->where.device;
    return base_of(a) < base_of(b) + b->where.size && base_of(b) < base_of(a) + a->where.size;
}

static void note_alias(hqi_shadow *shadow) {
    if (!shadow->has_alias)
        hqi_list_append(&aliased, &shadow->alias);
    shadow->has_alias = true;
}

static void find_aliases(hqi_shadow *shadow, const hqi_list *others) {
    HQI_LIST_EACH (link, others) {
        hqi_shadow *other = HQI_OWNER(link, hqi_shadow, link);
        if (share_memory(shadow, other)) {
            note_alias(shadow);
            note_alias(other);
        }
    }
}

hqi_shadow *hqi_shadow_get(hqi_shadow **own, const hqi_whereabouts *whereabouts) {
    if (!*own) {
        hqi_shadow *shadow = hqi_check_malloc(sizeof *shadow);
        if (!shadow)
            return NULL;
        *shadow = (hqi_shadow){.refs = 1, .where = *whereabouts, .current = true};
        find_aliases(shadow, &wrapped);
        if (whereabouts->wrapped)
            find_aliases(shadow, &allocated);
        hqi_list_append(whereabouts->wrapped ? &wrapped : &allocated, &shadow->link);
        shadow_count++;
        *own = shadow;
    }
    (*own)->refs++;
    return *own;
}

void hqi_shadow_release(hqi_shadow *shadow) {
    if (!shadow || --shadow->refs > 0)
        return;
    hqi_list_remove(shadow->where.wrapped ? &wrapped : &allocated, &shadow->link);
    if (shadow->has_alias)
        hqi_list_remove(&aliased, &shadow->alias);
    shadow_count--;
    for (size_t i = 0; i < shadow->count; i++)
        hqi_deed_release(shadow->scars[i].deed);
    free(shadow->scars);
    hqi_clock_clear(&shadow->written);
    hqi_clock_clear(&shadow->used);
    free(shadow);
}

void hqi_shadow_forget(hqi_shadow **own) {
    hqi_lock_take(&hqi_check_lock);
    if (*own)
        (*own)->current = false;
    hqi_shadow_release(*own);
    *own = NULL;
    hqi_lock_give(&hqi_check_lock);
}

void hqi_shadow_acquire(const hqi_shadow *shadow, bool writes, hqi_clock *clock) {
    if (shadow->where.ordered)
        hqi_clock_join(clock, writes ? &shadow->used : &shadow->written);
}

void hqi_shadow_publish(hqi_shadow *shadow, bool writes, const hqi_clock *clock) {
    if (!shadow->where.ordered)
        return;
    hqi_clock_join(&shadow->used, clock);
    if (writes)
        hqi_clock_join(&shadow->written, clock);
}

static bool follows(const hqi_clock *clock, const scar *old) {
    return hqi_clock_at(clock, old->slot) >= old->tick;
}

/* Keeps the order of the others. */
static void drop_scars(hqi_shadow *shadow, bool (*is_dropped)(const scar *old, const void *arg),
                       const void *arg) {
    size_t kept = 0;
    for (size_t i = 0; i < shadow->count; i++) {
        if (is_dropped(&shadow->scars[i], arg))
            hqi_deed_release(shadow->scars[i].deed);
        else if (kept++ != i)
            shadow->scars[kept - 1] = shadow->scars[i];
    }
    shadow->count = kept;
}

static bool is_behind(const scar *old, const void *floor) {
    return follows(floor, old);
}

static hqi_extent in_space(const hqi_touch *touch) {
    hqi_extent extent = touch->extent;
    extent.start += base_of(touch->shadow);
    return extent;
}

static void report(const hqi_touch *touch, const hqi_deed *deed, const scar *old, hqi_extent both) {
    const hqi_whereabouts *where = &touch->shadow->where;
    const size_t first = both.start - base_of(touch->shadow);
    const bool has_rows = touch->extent.rows > 1 || old->extent.rows > 1;
    hqi_race_report((hqi_racer){deed, touch->writes}, (hqi_racer){old->deed, old->writes},
                    hqi_format("bytes %zu to %zu%s of a %s buffer of %zu bytes on %s", first,
                               first + both.width - 1, has_rows ? ", and maybe later rows," : "",
                               where->host ? "host" : "device", where->size, where->device)
                        .text);
}

static void check_against(hqi_shadow *shadow, const hqi_touch *touch, const hqi_deed *deed,
                          const hqi_clock *clock, const hqi_clock *floor) {
    const hqi_extent extent = in_space(touch);
    if (shadow->count >= hqi_min(2 * shadow->kept, (size_t)MAX_SCARS)) {
        drop_scars(shadow, is_behind, floor);
        shadow->kept = shadow->count;
    }
    for (const scar *old = shadow->scars; old != shadow->scars + shadow->count; old++) {
        if (!(old->writes || touch->writes) || follows(clock, old))
            continue;
        const hqi_extent both = hqi_extents_meet(extent, old->extent);
        if (!hqi_extent_is_empty(both) && hqi_race_is_news(deed, old->deed))
            report(touch, deed, old, both);
    }
}

void hqi_shadow_check(const hqi_touch *touch, const hqi_deed *deed, const hqi_clock *clock,
                      const hqi_clock *floor) {
    if (touch->shadow->count > 0)
        check_against(touch->shadow, touch, deed, clock, floor);
    for (hqi_link *link = touch->shadow->has_alias ? aliased.first : NULL; link;
         link = link->next) {
        hqi_shadow *other = HQI_OWNER(link, hqi_shadow, alias);
        if (other != touch->shadow && other->count > 0 && share_memory(touch->shadow, other))
            check_against(other, touch, deed, clock, floor);
    }
}

static bool are_alike(const scar *a, const scar *b) {
    return a->slot == b->slot && a->deed->name_hash == b->deed->name_hash;
}

/* Then whatever races with the old one races with the new one too, under the same names. */
static bool is_superseded(const scar *old, const void *arg) {
    const scar *fresh = arg;
    if (!are_alike(old, fresh))
        return false;
    const hqi_extent in = old->extent;
    const hqi_extent out = fresh->extent;
    const bool inside = out.rows == 1
                            ? out.start <= in.start && hqi_extent_end(in) <= hqi_extent_end(out)
                            : out.start == in.start && out.pitch == in.pitch &&
                                  out.width >= in.width && out.rows >= in.rows;
    return inside && (fresh->writes || !old->writes);
}

/* The older takes the newer's bytes if the two adjoin. With its earlier tick it may miss a race,
 * but finds no false one. */
static bool absorb(scar *older, const scar *newer) {
    hqi_extent *to = &older->extent;
    const hqi_extent from = newer->extent;
    if (!are_alike(older, newer) || older->writes != newer->writes || to->rows > 1 ||
        from.rows > 1 || from.start > hqi_extent_end(*to) || to->start > hqi_extent_end(from))
        return false;
    const uintptr_t start = hqi_min(to->start, from.start);
    const uintptr_t end =
        hqi_extent_end(*to) > hqi_extent_end(from) ? hqi_extent_end(*to) : hqi_extent_end(from);
    *to = hqi_extent_of(start, end - start);
    return true;
}

static bool is_before(const scar *old, const void *first_kept) {
    return old < (const scar *)first_kept;
}

/* Frees a quarter of a full shadow: merges within the older half, and then forgets the oldest. */
static void thin_out(hqi_shadow *shadow) {
    enum { LOOK_BACK = 16, WANTED = MAX_SCARS / 4 * 3 };
    size_t kept = 0;
    for (size_t i = 0; i < shadow->count; i++) {
        const scar *next = &shadow->scars[i];
        bool absorbed = false;
        for (size_t back = 1; i < MAX_SCARS / 2 && back <= hqi_min(kept, LOOK_BACK) && !absorbed;
             back++)
            absorbed = absorb(&shadow->scars[kept - back], next);
        if (absorbed)
            hqi_deed_release(next->deed);
        else
            shadow->scars[kept++] = *next;
    }
    shadow->count = kept;
    if (kept > WANTED)
        drop_scars(shadow, is_before, &shadow->scars[kept - WANTED]);
}

static bool make_room(hqi_shadow *shadow) {
    if (shadow->count == MAX_SCARS)
        thin_out(shadow);
    if (shadow->count < shadow->capacity)
        return true;
    const size_t capacity = shadow->capacity ? 2 * shadow->capacity : 2;
    scar *scars = hqi_check_realloc(shadow->scars, capacity * sizeof *scars);
    if (!scars)
        return false;
    shadow->scars = scars;
    shadow->capacity = capacity;
    return true;
}

void hqi_shadow_add(const hqi_touch *touch, hqi_deed *deed, uint64_t tick) {
    hqi_shadow *shadow = touch->shadow;
    const scar fresh = {in_space(touch), tick, deed->doer->slot, touch->writes, deed};
    if (hqi_extent_is_empty(fresh.extent))
        return;
    drop_scars(shadow, is_superseded, &fresh);
    if (make_room(shadow)) {
        shadow->scars[shadow->count++] = fresh;
        deed->refs++;
    }
}

void hqi_shadows_sweep(const hqi_clock *floor) {
    static size_t calls;
    if (++calls * SHADOWS_PER_SWEEP < shadow_count)
        return;
    calls = 0;
    HQI_LIST_EACH (link, &wrapped)
        drop_scars(HQI_OWNER(link, hqi_shadow, link), is_behind, floor);
    HQI_LIST_EACH (link, &allocated)
        drop_scars(HQI_OWNER(link, hqi_shadow, link), is_behind, floor);
}
