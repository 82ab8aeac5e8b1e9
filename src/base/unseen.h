/* Hides hq's own memory from the thread sanitizer of an instrumented program.
 *
 * That intercepts the C library, but sees none of the locks and reference counts around hq's calls
 * of it. So in hq each function below is a macro that has the sanitizer look away. Only writers
 * need that, and the readers of strings that the user lends. A back end's bookkeeping gets
 * HQI_UNSEEN for the same reason, and so does the assignment of a large structure that threads
 * share, which Clang turns into such a call. */
#pragma once

#include "base/sanitizer.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <uv.h>

/* For the bytes of the user's buffers, where a race is the user's. */
static inline void hqi_copy_in_sight(void *dst, const void *src, size_t size) {
    memcpy(dst, src, size);
}

static inline void hqi_fill_in_sight(void *dst, int value, size_t size) {
    memset(dst, value, size);
}

/* The analyser has to recognise these functions, and an instrumented hq has nothing to hide. */
#if HQI_INSTRUMENTED || defined(__clang_analyzer__)
#define HQI_UNSEEN(...) (__VA_ARGS__)
#else

static inline void hqi_unseen_end(const bool *hidden) {
    if (*hidden)
        hqi_sanitizer_look_back();
}

static inline bool hqi_unseen_begin(void) {
    const bool hidden = hqi_sanitizer_needs_help();
    if (hidden)
        hqi_sanitizer_look_away();
    return hidden;
}

/* The variable is numbered, since one such call may be an argument of another. */
#define HQI_UNSEEN(...) HQI_UNSEEN_NUMBERED((__VA_ARGS__), __COUNTER__)
#define HQI_UNSEEN_NUMBERED(call, number) HQI_UNSEEN_PASTED(call, number)
#define HQI_UNSEEN_PASTED(call, number)                                                            \
    __extension__({                                                                                \
        __attribute__((cleanup(hqi_unseen_end), unused)) const bool hidden_##number =              \
            hqi_unseen_begin();                                                                    \
        call;                                                                                      \
    })

#undef snprintf /* a macro already with Clang and _FORTIFY_SOURCE */

#define malloc(...) HQI_UNSEEN(malloc(__VA_ARGS__))
#define calloc(...) HQI_UNSEEN(calloc(__VA_ARGS__))
#define realloc(...) HQI_UNSEEN(realloc(__VA_ARGS__))
#define aligned_alloc(...) HQI_UNSEEN(aligned_alloc(__VA_ARGS__))
#define strdup(...) HQI_UNSEEN(strdup(__VA_ARGS__))
#define free(...) HQI_UNSEEN(free(__VA_ARGS__))
#define memcpy(...) HQI_UNSEEN(memcpy(__VA_ARGS__))
#define memmove(...) HQI_UNSEEN(memmove(__VA_ARGS__))
#define memset(...) HQI_UNSEEN(memset(__VA_ARGS__))
#define strlen(...) HQI_UNSEEN(strlen(__VA_ARGS__))
#define strnlen(...) HQI_UNSEEN(strnlen(__VA_ARGS__))
#define snprintf(...) HQI_UNSEEN(snprintf(__VA_ARGS__))
#define vsnprintf(...) HQI_UNSEEN(vsnprintf(__VA_ARGS__))
#define uv_mutex_init(...) HQI_UNSEEN(uv_mutex_init(__VA_ARGS__))
#define uv_mutex_destroy(...) HQI_UNSEEN(uv_mutex_destroy(__VA_ARGS__))
#define uv_async_send(...) HQI_UNSEEN(uv_async_send(__VA_ARGS__))

#endif
