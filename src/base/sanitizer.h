/* Tells the thread sanitizer of an instrumented program about the order that hq gives, since it
 * sees none of hq's atomics.
 *
 * Only what the contract promises is announced. An edge at each lock would order nearly everything,
 * and so hide the program's own races. In any other program each call here is one test of a weak
 * symbol. */
#pragma once

#include <stdbool.h>

#if defined(__SANITIZE_THREAD__)
#define HQI_INSTRUMENTED 1
#elif defined(__has_feature)
#define HQI_INSTRUMENTED __has_feature(thread_sanitizer)
#else
#define HQI_INSTRUMENTED 0
#endif

/* NOLINTNEXTLINE(bugprone-reserved-identifier) */
__attribute__((weak)) void __tsan_acquire(void *key);

/* Cold, to leave the hot paths their registers. */
__attribute__((cold)) void hqi_sanitizer_acquire(const void *key);
__attribute__((cold)) void hqi_sanitizer_release(const void *key);
__attribute__((cold)) void hqi_sanitizer_look_away(void);
__attribute__((cold)) void hqi_sanitizer_look_back(void);

/* False if hq is instrumented too: then its atomics have to hold up without help. */
static inline bool hqi_sanitizer_needs_help(void) {
    return !HQI_INSTRUMENTED && __builtin_expect(__tsan_acquire != 0, 0);
}

/* What this thread has done precedes what follows a later hqi_happens_after of the same key. A key
 * is any address in an object of hq's; it is not read, and is forgotten when that is freed. */
static inline void hqi_happens_before(const void *key) {
    if (hqi_sanitizer_needs_help())
        hqi_sanitizer_release(key);
}

static inline void hqi_happens_after(const void *key) {
    if (hqi_sanitizer_needs_help())
        hqi_sanitizer_acquire(key);
}
