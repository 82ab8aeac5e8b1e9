#include "base/unreturned.h"

#include "base/error.h"
#include "base/lock.h"
#include "base/text.h"

enum { MAX_SHOWN = 8 };

/* The messages are copies, so that tracking keeps no failure alive. */
typedef struct {
    size_t count;
    struct {
        uint64_t ticket; /* 0 if the place is free */
        char message[HQI_MESSAGE_SIZE];
    } shown[MAX_SHOWN];
} unreturned_failures;

static hqi_lock tracking;
static unreturned_failures unreturned; /* under `tracking`, like the next two */
static uint64_t tickets;
static uint64_t tickets_printed;

/* Under `tracking`. MAX_SHOWN if there is none. */
static size_t place_of(uint64_t ticket) {
    size_t place = 0;
    while (place < MAX_SHOWN && unreturned.shown[place].ticket != ticket)
        place++;
    return place;
}

void hqi_unreturned_add(_Atomic(uint64_t) *ticket, const char *message) {
    hqi_lock_take(&tracking);
    if (!atomic_load(ticket)) {
        atomic_store(ticket, ++tickets);
        unreturned.count++;
        const size_t place = place_of(0);
        if (place < MAX_SHOWN) {
            unreturned.shown[place].ticket = tickets;
            hqi_copy_line(unreturned.shown[place].message, HQI_MESSAGE_SIZE, message);
        }
    }
    hqi_lock_give(&tracking);
}

void hqi_unreturned_remove(uint64_t ticket) {
    hqi_lock_take(&tracking);
    const size_t place = place_of(ticket);
    if (place < MAX_SHOWN)
        unreturned.shown[place].ticket = 0;
    unreturned.count -= ticket > tickets_printed;
    hqi_lock_give(&tracking);
}

bool hqi_unreturned_print(FILE *out) {
    hqi_lock_take(&tracking);
    const unreturned_failures all = unreturned;
    HQI_UNSEEN(unreturned = (unreturned_failures){0});
    tickets_printed = tickets;
    hqi_lock_give(&tracking);
    size_t left = all.count;
    for (size_t i = 0; i < MAX_SHOWN; i++) {
        if (all.shown[i].ticket) {
            fprintf(out, "hq: no call has returned this failure: %s\n", all.shown[i].message);
            left--;
        }
    }
    if (left > 0)
        fprintf(out, "hq: no call has returned %zu more failure%s\n", left, left > 1 ? "s" : "");
    return all.count > 0;
}
