/* Flags that hold a run to one order. They are relaxed, so the sanitizer takes them for none. */
#pragma once

#include <sched.h>
#include <stdatomic.h>
#include <stdbool.h>

static inline int raise_flag(void *flag) {
    atomic_store_explicit((atomic_bool *)flag, true, memory_order_relaxed);
    return 0;
}

static inline int await_flag(void *flag) {
    while (!atomic_load_explicit((atomic_bool *)flag, memory_order_relaxed))
        sched_yield();
    return 0;
}
