/* The pace of a polling loop. */
#pragma once

#include "base/util.h"

/* Long enough to bridge the gaps in a stream of work, and within what a blocking sync may spin. */
#define HQI_BRIEF_SPIN_NS (30 * HQI_MICROSECOND)

/* Starts as all zeroes. */
typedef struct hqi_spin {
    bool yields; /* may be set at the start of a brief spin, if hqi_spin_may_yield */
    unsigned rounds;
    uint64_t started_ns;
    uint64_t elapsed_ns; /* stays 0 over the first rounds, which read no clock */
} hqi_spin;

/* --- For a thread that will sleep if it has to wait long ---
 *
 * This spin does not yield unless it is told to. On a busy machine a yield gives away the rest of a
 * time slice, whereas a thread that sleeps is run again as soon as it is woken. */

/* Lets a moment pass between two polls. False once it is time to sleep. */
bool hqi_spin_briefly(hqi_spin *spin);

/* The same for polls that are slow, so that rounds are no measure of time. */
bool hqi_spin_briefly_timed(hqi_spin *spin);

/* False for a second after a yield of this thread has shown the machine to be busy. */
bool hqi_spin_may_yield(void);

/* For a thread that has just been woken from `core`. If that is its own, the thread that it will
 * wait for next probably needs this core, so it does not spin until it is woken from another. */
void hqi_spin_note_waker(int core);

/* --- For a thread that was asked to poll throughout --- */

/* Lets a moment pass between two polls, and now and then offers the core to other threads. */
void hqi_spin_once(hqi_spin *spin);

/* The same for polls that are slow anyway: always offers the core. */
void hqi_spin_yield(hqi_spin *spin);
