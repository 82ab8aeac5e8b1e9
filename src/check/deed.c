#include "check/deed.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_SLOTS = 1024, MAX_NAME = sizeof(hqi_label) };

static struct {
    bool taken;
    uint64_t tick;
} slots[MAX_SLOTS];

static unsigned slot_count;

/* The pairs of names that have been reported, as an open hash table in which 0 is free. */
static uint64_t *reported;
static size_t reported_count;
static size_t reported_capacity;

hqi_doer *hqi_doer_create(hqi_label label) {
    hqi_doer *doer = hqi_check_malloc(sizeof *doer);
    if (doer)
        HQI_UNSEEN(*doer = (hqi_doer){.refs = 1, .slot = HQI_NO_SLOT, .label = label});
    return doer;
}

void hqi_doer_release(hqi_doer *doer) {
    if (--doer->refs > 0)
        return;
    if (doer->slot != HQI_NO_SLOT)
        slots[doer->slot].taken = false;
    free(doer);
}

bool hqi_doer_take_slot(hqi_doer *doer, bool may_grow) {
    if (doer->slot != HQI_NO_SLOT)
        return true;
    unsigned slot = 0;
    while (slot < slot_count && slots[slot].taken)
        slot++;
    if (slot == slot_count && (!may_grow || slot_count == MAX_SLOTS))
        return false;
    slot_count += slot == slot_count;
    slots[slot].taken = true;
    doer->slot = slot;
    return true;
}

uint64_t hqi_doer_tick(const hqi_doer *doer) {
    return ++slots[doer->slot].tick;
}

/* FNV-1a. */
static uint64_t hash_text(uint64_t hash, const char *text) {
    for (; *text; text++)
        hash = (hash ^ (unsigned char)*text) * UINT64_C(0x100000001B3);
    return hash;
}

hqi_deed *hqi_deed_create(hqi_doer *doer, const char *kind, const char *name) {
    static uint64_t serial;
    const size_t length = name ? hqi_utf8_prefix(name, MAX_NAME) : 0;
    hqi_deed *deed = hqi_check_malloc(sizeof *deed + length + 1);
    if (!deed)
        return NULL;
    *deed = (hqi_deed){.refs = 1,
                       .doer = doer,
                       .serial = ++serial,
                       .name_hash = hash_text(UINT64_C(0xCBF29CE484222325), length ? name : kind),
                       .kind = kind};
    memcpy(deed->name, length ? name : "", length);
    deed->name[length] = '\0';
    doer->refs++;
    return deed;
}

void hqi_deed_release(hqi_deed *deed) {
    if (deed && --deed->refs == 0) {
        hqi_doer_release(deed->doer);
        free(deed);
    }
}

/* Work without a name goes by its queue's, or all copies would count as one. */
static uint64_t identity(const hqi_deed *deed) {
    return *deed->name || !deed->doer->named ? deed->name_hash
                                             : hash_text(deed->name_hash, deed->doer->label.text);
}

/* False if it was there. */
static bool insert(uint64_t *table, size_t capacity, uint64_t pair) {
    size_t at = (size_t)(pair >> 32) % capacity;
    while (table[at] && table[at] != pair)
        at = (at + 1) % capacity;
    const bool is_new = !table[at];
    table[at] = pair;
    return is_new;
}

static bool grow_reported(void) {
    const size_t capacity = 2 * reported_capacity + 16;
    uint64_t *table = hqi_check_malloc(capacity * sizeof *table);
    if (!table)
        return false;
    memset(table, 0, capacity * sizeof *table);
    for (size_t i = 0; i < reported_capacity; i++) {
        if (reported[i])
            insert(table, capacity, reported[i]);
    }
    free(reported);
    reported = table;
    reported_capacity = capacity;
    return true;
}

/* Makes each bit depend on all others, so that a sum of two tells pairs apart. */
static uint64_t scramble(uint64_t bits) {
    for (int round = 0; round < 2; round++)
        bits = (bits ^ bits >> 32) * UINT64_C(0x9E3779B97F4A7C15);
    return bits ^ bits >> 32;
}

bool hqi_race_is_news(const hqi_deed *a, const hqi_deed *b) {
    if (2 * reported_count >= reported_capacity && !grow_reported())
        return false;
    const uint64_t pair = (scramble(identity(a)) + scramble(identity(b))) | 1;
    const bool is_new = insert(reported, reported_capacity, pair);
    reported_count += is_new;
    return is_new;
}

static hqi_label label_of(const hqi_deed *deed) {
    return hqi_work_label(deed->kind, *deed->name ? deed->name : NULL);
}

void hqi_race_report(hqi_racer a, hqi_racer b, const char *bytes) {
    const hqi_racer first = a.deed->serial < b.deed->serial ? a : b;
    const hqi_racer second = first.deed == a.deed ? b : a;
    const hqi_label earlier = label_of(first.deed);
    const hqi_label later = label_of(second.deed);
    const char *from = first.deed->doer->label.text;
    const char *to = second.deed->doer->label.text;
    const char *empty_wait =
        second.deed->empty_wait ? second.deed->empty_wait : first.deed->empty_wait;
    char text[16 * sizeof(hqi_label)];
    const int length = snprintf(
        text, sizeof text,
        "hq: race: nothing orders %s and %s\n"
        "  first given: %s on %s, which %s\n"
        "  then given:  %s on %s, which %s\n"
        "  both use %s\n"
        "  to mend it: record an event on %s after the first, and have %s wait for it before the "
        "second\n",
        earlier.text, later.text, earlier.text, from, first.writes ? "writes" : "reads", later.text,
        to, second.writes ? "writes" : "reads", bytes, from, to);
    if (empty_wait)
        snprintf(text + length, sizeof text - (size_t)length,
                 "  on the way, %s found an event with no recording, and so waited for nothing\n",
                 empty_wait);
    hqi_check_report(text);
}
