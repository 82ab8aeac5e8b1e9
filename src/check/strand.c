#include "check/strand.h"

#include "base/list.h"

#include <stdlib.h>
#include <string.h>

enum { MAX_EMPTY_WAITS = 64 };

typedef enum { WORK, WORK_UNDER_WAY, ALLOCATION, WAIT, EMPTY_WAIT, RECORD } entry_kind;

typedef struct {
    hqi_link link;
    entry_kind kind;
    uint64_t count;     /* it is due once the queue has passed this */
    hqi_moment *moment; /* owned: a wait's or record's; for work, the host's when it was given */

    /* Of work and allocations. */
    hqi_link in_waiting;
    hqi_clock giver;
    hqi_deed *deed; /* owned; NULL with no touches */
    size_t touch_count;
    hqi_touch touches[];
} entry;

struct hqi_strand {
    hqi_doer *doer; /* owned */
    hqi_clock clock;
    hqi_list entries;
    uint64_t passed;
    bool skips;
    bool allocates; /* so work that declares nothing has ticks too */
    uint64_t tick;  /* of its latest work */
};

/* All that any thread has seen complete. */
static hqi_moment *host;

/* The work that has been given and not yet checked, in that order. */
static hqi_list waiting;

/* What all such work follows, and all that is yet to be given. */
static const hqi_clock *floor_of_clocks(void) {
    static const hqi_clock nothing;
    const hqi_moment *oldest =
        waiting.first ? HQI_OWNER(waiting.first, entry, in_waiting)->moment : host;
    return oldest ? &oldest->clock : &nothing;
}

hqi_strand *hqi_strand_create(hqi_label label) {
    hqi_doer *doer = hqi_doer_create(label);
    hqi_strand *strand = doer ? hqi_check_malloc(sizeof *strand) : NULL;
    if (strand)
        *strand = (hqi_strand){.doer = doer};
    else if (doer)
        hqi_doer_release(doer); /* it has no slot, and so needs no lock */
    return strand;
}

void hqi_strand_rename(hqi_strand *strand, hqi_label label) {
    hqi_lock_take(&hqi_check_lock);
    HQI_UNSEEN(strand->doer->label = label);
    strand->doer->named = true;
    hqi_lock_give(&hqi_check_lock);
}

void hqi_strand_destroy(hqi_strand *strand) {
    hqi_lock_take(&hqi_check_lock);
    hqi_doer_release(strand->doer);
    hqi_lock_give(&hqi_check_lock);
    hqi_clock_clear(&strand->clock);
    free(strand);
}

static bool take_slot(hqi_doer *doer) {
    if (hqi_doer_take_slot(doer, false))
        return true;
    hqi_shadows_sweep(floor_of_clocks());
    return hqi_doer_take_slot(doer, true);
}

/* All are checked before any is added, so that work does not race with itself. */
static void touch_all(const hqi_strand *strand, const entry *work, bool remembers) {
    if (!work->deed)
        return;
    work->deed->empty_wait = strand->clock.empty_wait;
    for (size_t i = 0; i < work->touch_count; i++)
        hqi_shadow_check(&work->touches[i], work->deed, &strand->clock, floor_of_clocks());
    for (size_t i = 0; remembers && i < work->touch_count; i++)
        hqi_shadow_add(&work->touches[i], work->deed, strand->tick);
}

static void begin_work(hqi_strand *strand, entry *work) {
    if (work->moment)
        hqi_clock_join(&strand->clock, &work->moment->clock);
    hqi_clock_join(&strand->clock, &work->giver);
    for (size_t i = 0; i < work->touch_count; i++)
        hqi_shadow_acquire(work->touches[i].shadow, work->touches[i].writes, &strand->clock);
    const bool ticks = (work->deed || strand->allocates) && take_slot(strand->doer);
    if (ticks) {
        strand->tick = hqi_doer_tick(strand->doer);
        hqi_clock_set(&strand->clock, strand->doer->slot, strand->tick);
    }
    if (!strand->skips)
        touch_all(strand, work, ticks);
    hqi_list_remove(&waiting, &work->in_waiting);
}

/* Only now, as its task may have synced more than it followed at its start. */
static void end_work(const hqi_strand *strand, const entry *work) {
    for (size_t i = 0; i < work->touch_count; i++)
        hqi_shadow_publish(work->touches[i].shadow, work->touches[i].writes, &strand->clock);
}

/* A queue's first allocation cannot be a block that its earlier work still uses. */
static void allocate(hqi_strand *strand, entry *allocation) {
    if (strand->allocates && strand->tick > 0)
        touch_all(strand, allocation, true);
    strand->allocates = true;
    hqi_list_remove(&waiting, &allocation->in_waiting);
}

/* Clocks are copied freely, so the text has to live as long as the process. */
static const char *name_for_ever(const hqi_doer *doer) {
    static hqi_label labels[MAX_EMPTY_WAITS];
    for (size_t i = 0; i < MAX_EMPTY_WAITS; i++) {
        if (!*labels[i].text)
            HQI_UNSEEN(labels[i] = doer->label);
        if (strcmp(labels[i].text, doer->label.text) == 0)
            return labels[i].text;
    }
    return "a queue";
}

static void free_entry(entry *done) {
    for (size_t i = 0; i < done->touch_count; i++)
        hqi_shadow_release(done->touches[i].shadow);
    hqi_deed_release(done->deed);
    hqi_moment_release(done->moment);
    hqi_clock_clear(&done->giver);
    free(done);
}

static void catch_up(hqi_strand *strand) {
    while (strand->entries.first) {
        entry *next = HQI_OWNER(strand->entries.first, entry, link);
        if (next->count > strand->passed)
            return;
        switch (next->kind) {
        case WORK:
            begin_work(strand, next);
            next->kind = WORK_UNDER_WAY;
            next->count++;
            continue;
        case WORK_UNDER_WAY:
            end_work(strand, next);
            break;
        case ALLOCATION:
            allocate(strand, next);
            break;
        case WAIT:
            hqi_clock_join(&strand->clock, &next->moment->clock);
            break;
        case EMPTY_WAIT:
            strand->clock.empty_wait = name_for_ever(strand->doer);
            break;
        case RECORD:
            hqi_clock_join(&next->moment->clock, &strand->clock);
            break;
        }
        hqi_list_pop(&strand->entries);
        free_entry(next);
    }
}

static entry *new_entry(entry_kind kind, uint64_t count, size_t touches) {
    entry *made = hqi_check_malloc(sizeof *made + touches * sizeof(hqi_touch));
    if (made)
        *made = (entry){.kind = kind, .count = count};
    return made;
}

static void add_and_unlock(hqi_strand *strand, entry *added) {
    hqi_list_append(&strand->entries, &added->link);
    catch_up(strand);
    hqi_lock_give(&hqi_check_lock);
}

static void add_given(hqi_strand *strand, entry_kind kind, uint64_t count, const hqi_given *given) {
    entry *added = new_entry(kind, count, given->use_count);
    if (!added)
        return;
    hqi_lock_take(&hqi_check_lock);
    added->moment = hqi_moment_retain(host);
    if (given->giver)
        hqi_clock_join(&added->giver, &given->giver->clock);
    if (given->use_count > 0)
        added->deed = hqi_deed_create(strand->doer, given->kind, given->name);
    for (size_t i = 0; i < given->use_count; i++) {
        const hqi_declared use = given->use_at(given->uses, i);
        hqi_shadow *shadow = hqi_shadow_get(use.shadow, &use.whereabouts);
        if (shadow)
            added->touches[added->touch_count++] = (hqi_touch){shadow, use.extent, use.writes};
    }
    hqi_list_append(&waiting, &added->in_waiting);
    add_and_unlock(strand, added);
}

void hqi_strand_give(hqi_strand *strand, uint64_t count, const hqi_given *work) {
    add_given(strand, WORK, count, work);
}

void hqi_strand_allocate(hqi_strand *strand, uint64_t count, const hqi_given *allocation) {
    add_given(strand, ALLOCATION, count, allocation);
}

static void add_moment(hqi_strand *strand, entry_kind kind, uint64_t count, hqi_moment *moment) {
    entry *added = new_entry(kind, count, 0);
    if (!added)
        return;
    added->moment = hqi_moment_retain(moment);
    hqi_lock_take(&hqi_check_lock);
    add_and_unlock(strand, added);
}

void hqi_strand_wait(hqi_strand *strand, uint64_t count, hqi_moment *moment) {
    if (moment)
        add_moment(strand, WAIT, count, moment);
}

void hqi_strand_wait_in_vain(hqi_strand *strand, uint64_t count) {
    add_moment(strand, EMPTY_WAIT, count, NULL);
}

/* Owned; NULL unless the latest entry is a record at that count. Each poll of a queue is one. */
static hqi_moment *same_record(const hqi_strand *strand, uint64_t count) {
    hqi_lock_take(&hqi_check_lock);
    const entry *last = strand->entries.last ? HQI_OWNER(strand->entries.last, entry, link) : NULL;
    hqi_moment *moment = last && last->kind == RECORD && last->count == count
                             ? hqi_moment_retain(last->moment)
                             : NULL;
    hqi_lock_give(&hqi_check_lock);
    return moment;
}

hqi_moment *hqi_strand_record(hqi_strand *strand, uint64_t count) {
    hqi_moment *moment = same_record(strand, count);
    if (moment)
        return moment;
    moment = hqi_moment_create();
    if (moment)
        add_moment(strand, RECORD, count, moment);
    return moment;
}

void hqi_strand_pass(hqi_strand *strand, uint64_t count, bool skips) {
    hqi_lock_take(&hqi_check_lock);
    strand->passed = count;
    strand->skips = skips;
    catch_up(strand);
    hqi_lock_give(&hqi_check_lock);
    hqi_check_print();
}

void hqi_strand_depart(const hqi_strand *strand, hqi_moment **departed) {
    hqi_lock_take(&hqi_check_lock);
    hqi_moment_advance(departed, &strand->clock);
    hqi_lock_give(&hqi_check_lock);
}

hqi_moment *hqi_departed_now(hqi_moment *const *departed) {
    hqi_lock_take(&hqi_check_lock);
    hqi_moment *moment = hqi_moment_retain(*departed);
    hqi_lock_give(&hqi_check_lock);
    return moment;
}

static void see(const hqi_clock *clock, hqi_strand *task) {
    hqi_moment_advance(&host, clock);
    if (task)
        hqi_clock_join(&task->clock, clock);
}

void hqi_host_saw(const hqi_moment *moment, hqi_strand *task) {
    hqi_lock_take(&hqi_check_lock);
    see(&moment->clock, task);
    hqi_lock_give(&hqi_check_lock);
}

void hqi_host_synced(hqi_shadow *const *shadow, bool writes, hqi_strand *task) {
    hqi_clock clock = {0};
    hqi_lock_take(&hqi_check_lock);
    if (*shadow)
        hqi_shadow_acquire(*shadow, writes, &clock);
    see(&clock, task);
    hqi_lock_give(&hqi_check_lock);
    hqi_clock_clear(&clock);
}

void hqi_host_publish(hqi_moment *moment, const hqi_strand *task) {
    hqi_lock_take(&hqi_check_lock);
    if (host)
        hqi_clock_join(&moment->clock, &host->clock);
    if (task)
        hqi_clock_join(&moment->clock, &task->clock);
    hqi_lock_give(&hqi_check_lock);
}
