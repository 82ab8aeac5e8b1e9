/* A strand is the checker's view of one queue: a clock, and what is to happen to that at the counts
 * which the queue has yet to pass. Each function takes the checker's lock.
 *
 * `count` is how many operations the queue has been given. The caller has the writers' lock. */
#pragma once

#include "check/shadow.h"

typedef struct hqi_strand hqi_strand;

hqi_strand *hqi_strand_create(hqi_label label);
void hqi_strand_rename(hqi_strand *strand, hqi_label label);
void hqi_strand_destroy(hqi_strand *strand);

/* --- The writers --- */

/* A use as its giver has declared it. */
typedef struct hqi_declared {
    hqi_shadow **shadow; /* the buffer's */
    hqi_whereabouts whereabouts;
    hqi_extent extent;
    bool writes;
} hqi_declared;

typedef struct hqi_given {
    const char *kind;
    const char *name;
    const hqi_strand *giver; /* of the task that gives it, if any */
    size_t use_count;
    hqi_declared (*use_at)(const void *uses, size_t index);
    const void *uses;
} hqi_given;

/* The next operation is this work. Call hqi_check_print after unlocking. */
void hqi_strand_give(hqi_strand *strand, uint64_t count, const hqi_given *work);

/* The same for an allocation, which is no operation: the queue's latest work may still use it. */
void hqi_strand_allocate(hqi_strand *strand, uint64_t count, const hqi_given *allocation);

/* The latest operation waits for a recording with this moment. */
void hqi_strand_wait(hqi_strand *strand, uint64_t count, hqi_moment *moment);

/* A wait has found no recording. */
void hqi_strand_wait_in_vain(hqi_strand *strand, uint64_t count);

/* The owned moment of a recording that is made now. */
hqi_moment *hqi_strand_record(hqi_strand *strand, uint64_t count);

/* --- The owner, with no lock held --- */

/* Before anybody can see that `count` has been passed. `skips` is for the next operation. */
void hqi_strand_pass(hqi_strand *strand, uint64_t count, bool skips);

/* --- Anyone. `task` is the strand of the task that the thread is running, if any --- */

/* A released queue's work has ended, and `*departed`, its device's, follows it from now on. */
void hqi_strand_depart(const hqi_strand *strand, hqi_moment **departed);

/* An owned moment that stays as `*departed` is now. */
hqi_moment *hqi_departed_now(hqi_moment *const *departed);

/* The thread has seen a recording complete. */
void hqi_host_saw(const hqi_moment *moment, hqi_strand *task);

/* The thread has waited until it may use an ordered buffer. */
void hqi_host_synced(hqi_shadow *const *shadow, bool writes, hqi_strand *task);

/* Makes a promise's moment follow all that this thread does. */
void hqi_host_publish(hqi_moment *moment, const hqi_strand *task);
