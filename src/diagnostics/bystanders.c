#include "diagnostics/bystanders.h"

#include "base/os.h"

#include <stdlib.h>

/* Many lists, so that workers seldom meet at one lock. A report has room for far fewer lines than
 * it takes from each. */
enum { LIST_BITS = 6, LISTS = 1 << LIST_BITS, WAITING_PER_LIST = 8 };

typedef struct {
    _Alignas(HQI_CACHE_LINE) hqi_lock lock;
    hqi_list members;
} list;

static list lists[LISTS];

static list *list_of(const hqi_bystander *self) {
    return &lists[hqi_hash(self) >> (64 - LIST_BITS)];
}

void hqi_bystander_list(hqi_bystander *self, const char *subject, hqi_point awaited) {
    *self = (hqi_bystander){.subject = subject, .awaited = awaited, .since_ns = hqi_coarse_ns()};
    list *own = list_of(self);
    hqi_lock_take(&own->lock);
    hqi_list_append(&own->members, &self->link);
    hqi_lock_give(&own->lock);
}

void hqi_bystander_unlist(hqi_bystander *self) {
    list *own = list_of(self);
    hqi_lock_take(&own->lock);
    hqi_list_remove(&own->members, &self->link);
    hqi_lock_give(&own->lock);
}

static hqi_cause explain(const hqi_bystander *self, uint64_t running_since_ns) {
    hqi_cause cause = {.subject = hqi_format("%s", self->subject)};
    if (running_since_ns) {
        cause.activity = hqi_format("has run");
        cause.since_ns = running_since_ns;
    } else if (hqi_point_is_complete(self->awaited)) {
        cause.activity = hqi_format("is ready and waits for a thread");
    } else {
        cause.activity = hqi_format("has waited");
        cause.since_ns = self->since_ns;
        cause.awaited = hqi_point_retain(self->awaited);
    }
    return cause;
}

/* Under the list's lock. Takes all that run, and the oldest of those that wait. */
static bool explain_list(const hqi_list *members, hqi_causes *causes) {
    size_t waiting = 0;
    HQI_LIST_EACH (link, members) {
        const hqi_bystander *self = HQI_OWNER(link, hqi_bystander, link);
        const uint64_t running_since_ns = atomic_load(&self->running_since_ns);
        causes->total++;
        if (!running_since_ns && waiting++ >= WAITING_PER_LIST)
            continue;
        hqi_cause *items = realloc(causes->items, (causes->count + 1) * sizeof *items);
        if (!items)
            return false;
        causes->items = items;
        items[causes->count++] = explain(self, running_since_ns);
    }
    return true;
}

bool hqi_bystanders_explain(hqi_causes *causes) {
    bool ok = true;
    for (size_t i = 0; ok && i < LISTS; i++) {
        hqi_lock_take(&lists[i].lock);
        ok = explain_list(&lists[i].members, causes);
        hqi_lock_give(&lists[i].lock);
    }
    return ok;
}
