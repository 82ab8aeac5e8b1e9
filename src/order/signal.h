/* One thread sleeps until another gives it a signal. A worker gives up its seat meanwhile. */
#pragma once

#include "order/progress.h"

/* Starts as all zeroes. */
typedef struct hqi_signal {
    atomic_uint state; /* futex; signal.c has the states */
    int giver_core;
    hqi_job *request; /* a sleeping worker's, for a seat */
    hqi_follow_up wake;
} hqi_signal;

/* May be called under a lock, and more than once. */
void hqi_signal_give(hqi_signal *signal, hqi_wakeups *wakeups);

bool hqi_signal_is_given(const hqi_signal *signal);

/* Returns once the signal is given, or at the deadline. May then be called again. */
void hqi_signal_await(hqi_signal *signal, uint64_t deadline);
