/* A join is a promise that completes itself once all its inputs have. It waits for one input at a
 * time and needs no thread. */
#pragma once

#include "order/point.h"

/* Makes an owned point. Takes the inputs over, also on error. `empty_wait` is for the checker's
 * clock. */
hq_status hqi_join_create(hqi_points *inputs, const char *empty_wait, hqi_point *point);

/* Adds the inputs that a join has yet to pass, owned. False without memory. What the others came to
 * is in the join's own failure and moment by then. */
bool hqi_join_list_inputs(hqi_point point, hqi_points *inputs);
