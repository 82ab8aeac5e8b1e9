/* The workloads of the section `load`. Each prints its own rows and leaves no work behind. */
#pragma once

#include "bench.h"

enum { US = 1000, MS = 1000000 }; /* in nanoseconds */

/* A row that has no target. */
void print_figure(const char *what, double value, const char *unit);

/* A row that has no figure. */
void print_outcome(const char *what, const char *outcome, const char *judgement);

/* Asks for a callback on the event, sleeps until it has run, and gives the now_ns() at which it
 * did.
 */
double await_callback(hq_event *event);

/* On the CPU. */
void load_sleepers(hq_device *device);
void load_backlog(hq_device *device);
void load_crowded(hq_device *device);
void load_fork_join(hq_device *device);

/* On the stand-in. */
void load_late_sync(hq_device *device);
void load_late_callback(hq_device *device);
void load_waiters(hq_device *device);
void load_chain(hq_device *device);
void load_shared_buffer(hq_device *device);
