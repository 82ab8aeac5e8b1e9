/* No vendor call, futex wake or file write may happen under a spin lock. A build with
 * HQ_CHECK_LOCKS, which CI tests, aborts on one. In any other build this costs nothing. */
#pragma once

#ifdef HQ_CHECK_LOCKS

void hqi_count_lock(int change);
void hqi_expect_no_lock(const char *action);

#else

static inline void hqi_count_lock(int change) {
    (void)change;
}

static inline void hqi_expect_no_lock(const char *action) {
    (void)action;
}

#endif
