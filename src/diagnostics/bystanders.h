/* A bystander is a sync or a completion callback that the hang report should show: something that
 * waits, or runs, and is not a queue. */
#pragma once

#include "base/list.h"
#include "order/point.h"

typedef struct hqi_bystander {
    const char *subject;                /* a constant, such as the call's name */
    hqi_point awaited;                  /* borrowed for as long as it is listed */
    uint64_t since_ns;                  /* on the coarse clock, like the next */
    _Atomic(uint64_t) running_since_ns; /* a callback's; 0 while it waits */
    hqi_link link;
} hqi_bystander;

void hqi_bystander_list(hqi_bystander *self, const char *subject, hqi_point awaited);
void hqi_bystander_unlist(hqi_bystander *self);

/* A growing array of what the bystanders are doing. Starts as all zeroes. */
typedef struct hqi_causes {
    hqi_cause *items;
    size_t count;
    size_t total; /* bystanders, also those that were left out */
} hqi_causes;

/* Describes up to some hundreds of them. False if memory runs out; the caller frees `causes` either
 * way. */
bool hqi_bystanders_explain(hqi_causes *causes);
