/* A queue's team runs its parallel loops, one at a time.
 *
 * The *leader* is whoever takes the loop's step. *Helpers* are jobs for the workers. A *guest* is a
 * user's thread that syncs the queue, and stands in for one helper. A thread may read the loop and
 * touch the queue only while it has taken a piece and not yet counted it off, since the loop ends
 * when all are counted off. The team itself lives until its last helper has left. */
#pragma once

#include "queue/queue.h"

typedef struct hqi_range_work {
    hq_range_fn fn;
    void *args;
    size_t count;
    size_t grain;
    const char *name; /* may be NULL */
} hqi_range_work;

/* Gives the queue a team unless it has one. */
hq_status hqi_team_prepare(hq_queue *queue);

/* Drops a reference, such as the queue's. Accepts NULL. */
void hqi_team_release(hqi_team *team);

/* Under the writers' lock: the operation that is about to be appended is a loop. */
void hqi_team_expect_loop(hq_queue *queue);

/* For a step: starts the loop, whose count is not 0, and takes part. True if it has ended. */
bool hqi_team_lead(hq_queue *queue, const hqi_range_work *work);

/* Otherwise: leaves the timeline to the thread that ends the last piece. False if that has happened
 * meanwhile, so that the caller is still the owner. */
bool hqi_team_leave(hq_queue *queue);

/* For a step, once the loop has ended: fails the queue if a piece has failed. */
void hqi_team_finish(hq_queue *queue);

/* For a user's thread that is about to sync `tail` without a timeout: takes part in the loops
 * before it for as long as they come promptly. */
void hqi_team_visit(hq_queue *queue, hqi_point tail);
