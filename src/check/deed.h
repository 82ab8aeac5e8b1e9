/* Who has done something to a buffer, in the words of a report. All under the checker's lock. */
#pragma once

#include "base/text.h"
#include "check/check.h"

#define HQI_NO_SLOT (~0U)

/* A queue's name and its slot in the clocks. It lives while the queue or any deed of its does, and
 * only then can the slot go to another queue, which counts on from the same tick. */
typedef struct hqi_doer {
    size_t refs;
    unsigned slot;
    bool named; /* by the user */
    hqi_label label;
} hqi_doer;

hqi_doer *hqi_doer_create(hqi_label label);
void hqi_doer_release(hqi_doer *doer);

/* Gives it a slot unless it has one. Only if `may_grow` does that make the clocks longer. */
bool hqi_doer_take_slot(hqi_doer *doer, bool may_grow);

/* Counts one more piece of work of a doer with a slot, and returns that tick. */
uint64_t hqi_doer_tick(const hqi_doer *doer);

/* One piece of work. */
typedef struct hqi_deed {
    size_t refs;
    hqi_doer *doer;         /* owned */
    uint64_t serial;        /* in the order of giving */
    uint64_t name_hash;     /* of its name, or without one its kind */
    const char *empty_wait; /* as in its clock */
    const char *kind;
    char name[]; /* may be empty */
} hqi_deed;

/* `kind` is a constant; `name` is copied and may be NULL. */
hqi_deed *hqi_deed_create(hqi_doer *doer, const char *kind, const char *name);
void hqi_deed_release(hqi_deed *deed);

/* One side of a race. */
typedef struct hqi_racer {
    const hqi_deed *deed;
    bool writes;
} hqi_racer;

/* False if a race between work of these names has been reported. Counts this one as reported. */
bool hqi_race_is_news(const hqi_deed *a, const hqi_deed *b);

/* `bytes` says which of them both use. */
void hqi_race_report(hqi_racer a, hqi_racer b, const char *bytes);
