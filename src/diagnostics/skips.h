/* The latest failures that have made a queue skip the user's code. Skipped code may have been meant
 * to complete a promise, and by the time that hangs, its queue is idle or gone. */
#pragma once

#include "base/failure.h"
#include "base/text.h"

#include <stdio.h>

/* `what` is the first thing that `queue` has skipped because of the failure. */
void hqi_skips_note(hqi_label queue, hqi_label what, const hqi_failure *failure);

/* Prints nothing if there are none. */
void hqi_skips_print(FILE *out);
