/* What the contract says about a program, worked out without hq: for each place in it, what must
 * have happened before, and whether it has failed. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum { MAX_QUEUES = 12, MAX_PROMISES = 64 };

/* A released queue takes part in device-wide calls only while it has work, which is up to timing.
 */
typedef enum { SUCCEEDS, MAY_FAIL, FAILS_SURELY } verdict;

typedef struct {
    uint16_t tasks[MAX_QUEUES];  /* of each queue, this many have ended or been skipped */
    uint16_t copies[MAX_QUEUES]; /* and this copy has arrived */
    uint32_t items[MAX_QUEUES];  /* and this many items of its loops have run */
    uint64_t promises;           /* these have been completed */
    verdict verdict;             /* of the tasks and promises */
    bool may_be_cancelled;
} past;

static inline void come_after(past *self, const past *other) {
    for (int i = 0; i < MAX_QUEUES; i++) {
        if (self->tasks[i] < other->tasks[i])
            self->tasks[i] = other->tasks[i];
        if (self->copies[i] < other->copies[i])
            self->copies[i] = other->copies[i];
        if (self->items[i] < other->items[i])
            self->items[i] = other->items[i];
    }
    self->promises |= other->promises;
    self->may_be_cancelled |= other->may_be_cancelled;
    if (self->verdict < other->verdict)
        self->verdict = other->verdict;
}

static inline void perhaps_fail_with(past *self, const past *other) {
    self->may_be_cancelled |= other->may_be_cancelled;
    if (self->verdict == SUCCEEDS && other->verdict != SUCCEEDS)
        self->verdict = MAY_FAIL;
}

static inline bool surely_succeeds(const past *self) {
    return self->verdict == SUCCEEDS && !self->may_be_cancelled;
}
