/* Ways to load hq's threads, and to count what they do without a stopwatch. */
#pragma once

#include "support.h"

enum { BLOCKED_LIMIT = 1024 };

/* The most threads that hq has beside its workers while it serves one device: the monitor, four
 * that issue, a poller, one that frees and two in the driver. Then a simulator's and a sanitizer's.
 */
enum { OTHER_THREADS = 9 + 2 };

/* Submits the task to each of `count` new queues, and releases them. */
void run_on_own_queues(hq_device *device, unsigned flags, hq_task_fn run, void *arg, int count);

/* Stays awake for that long. */
void compute_for(uint64_t nanoseconds);

/* Counts what is under way at once. Starts as all zeroes. */
typedef struct census {
    atomic_int inside;
    atomic_int peak;
} census;

void census_enter(census *self);
void census_leave(census *self);

/* A gate for many tasks. Starts as all zeroes. */
typedef struct hall {
    census census;
    atomic_bool open;
} hall;

/* Tasks. */
int doze_in_hall(void *arg);
int spin_in_hall(void *arg);
int meet_at_barrier(void *barrier); /* a uv_barrier_t */

/* Tasks that sleep in the kernel, too many to poll a gate. */
typedef struct sleepers {
    atomic_int started;
    int count;
    uv_sem_t permits;
} sleepers;

/* Uses "cpu:61", with a queue for each. */
void sleepers_start(sleepers *self, unsigned flags, int count);
void sleepers_end(sleepers *self);

/* Queues compute tasks on "cpu:62" that take each worker as it comes free, and keep it. */
void claim_workers(void);
void await_workers_held(void);

/* Both of those. */
void hold_workers(void);

/* Fails if a further worker has come to help meanwhile. */
void let_workers_go(void);

/* How often this thread, and all others together, have gone to sleep. */
long own_sleeps(void);
long others_sleeps(void);

/* Returns after a quarter of a second in which no other thread has woken. */
void await_quiet(void);

/* Leaves out a runtime's own threads, of which it may have one per stream. */
int threads_of_hq(void);
