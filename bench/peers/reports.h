/* The sections of hq-peers. */
#pragma once

#include <stdbool.h>

bool is_workload(const char *name);

/* hq against the fastest peer: on one workload, or with NULL on all. */
void report_table(const char *only, unsigned threads);

/* Each rival's smallest grain at which the stencil uses half of the cores' time. */
void report_grain(unsigned threads);
