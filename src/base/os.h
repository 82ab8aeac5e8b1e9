/* What hq needs of the operating system and libuv does not offer. */
#pragma once

#include "base/util.h"

#include <sched.h>
#include <time.h>
#include <uv.h>

/* Sleeps while *word is `expected`, for at most timeout_ns. May return early for no reason. */
void hqi_futex_wait(atomic_uint *word, unsigned expected, uint64_t timeout_ns);

/* Wakes one sleeper. Uses only the address, so the word may be gone by now. */
void hqi_futex_wake(atomic_uint *word);

void hqi_yield(void);

/* Whether this thread has had to give up its core since it last asked. */
bool hqi_was_preempted(void);

int hqi_current_core(void);

void hqi_nap(uint64_t duration_ns);

/* A clock that is right to a few milliseconds and far cheaper than uv_hrtime. */
uint64_t hqi_coarse_ns(void);

int hqi_thread_id(void);

typedef enum hqi_thread_state {
    HQI_THREAD_AWAKE, /* running, or ready to run */
    HQI_THREAD_ASLEEP,
    HQI_THREAD_UNKNOWN /* there is no /proc, or no file can be opened */
} hqi_thread_state;

hqi_thread_state hqi_thread_state_of(int thread_id);

/* The clock of this thread's CPU time, which any thread can read with hqi_cpu_time. */
clockid_t hqi_thread_clock(void);
uint64_t hqi_cpu_time(clockid_t clock);

/* What this thread has used up to `time_ns`. */
typedef struct hqi_usage {
    uint64_t time_ns;
    uint64_t cpu_ns;
    long sleeps;
} hqi_usage;

hqi_usage hqi_thread_usage(void);

/* That thread's scheduling policy and priority; 0 means this thread. */
int hqi_thread_policy(int thread_id, struct sched_param *priority);

/* Whether this thread's yield would not make way for an ordinary thread. */
bool hqi_thread_is_real_time(void);

/* A set of signals, a bit each. */
typedef uint64_t hqi_signal_mask;

hqi_signal_mask hqi_blocked_signals(void);
void hqi_block_signals(hqi_signal_mask mask);

/* Blocks all signals that are the whole process's, to leave them to the user's threads. */
void hqi_block_process_signals(void);

/* Starts a thread that has those blocked, and a large stack. It has to be joined through its own
 * uv_thread_self. A libuv result. */
int hqi_thread_create(uv_thread_cb run, void *arg);

void hqi_thread_set_name(const char *name);

/* Zeroed memory for the life of the process, which costs nothing until it is touched. */
char *hqi_map_pages(size_t size);

/* Finds the path of a loaded library whose file name starts with `prefix`. */
bool hqi_find_loaded_library(const char *prefix, char *path, size_t size);

/* Asks for a cache line that this thread will soon write. */
static inline void hqi_prefetch_for_write(const char *address) {
#if defined(__x86_64__)
    __asm__("prefetchw %0" : : "m"(*address)); /* the builtin needs a compiler flag for this */
#else
    __builtin_prefetch(address, 1);
#endif
}

/* Tells the processor that this is a spin loop. */
static inline void hqi_pause(void) {
#if defined(__x86_64__) || defined(__i386__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    __asm__ volatile("isb");
#endif
}
