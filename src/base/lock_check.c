#include "base/lock_check.h"

#include <stdio.h>
#include <stdlib.h>

#ifdef HQ_CHECK_LOCKS

static _Thread_local int held;

void hqi_count_lock(int change) {
    held += change;
}

void hqi_expect_no_lock(const char *action) {
    if (held == 0)
        return;
    fprintf(stderr, "hq: %s under a spin lock\n", action);
    abort();
}

#endif
