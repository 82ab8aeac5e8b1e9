/* Work that keeps the cores busy until it is told to stop. One load exists at a time. */
#pragma once

#include "bench.h"

/* These return once the load is running. */
void busy_start_threads(size_t count);
void busy_start_queues(size_t count, long tasks_each, double task_ns);

/* Cuts the remaining work short, and waits for it. */
void busy_stop(void);
