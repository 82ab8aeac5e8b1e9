#include "base/sanitizer.h"

/* NOLINTNEXTLINE(bugprone-reserved-identifier) */
__attribute__((weak)) void __tsan_release(void *key);

/* These cover reads too. Unlike __tsan_ignore_thread_begin, Clang's programs always export them. */
__attribute__((weak)) void AnnotateIgnoreWritesBegin(const char *file, int line);
__attribute__((weak)) void AnnotateIgnoreWritesEnd(const char *file, int line);

void hqi_sanitizer_acquire(const void *key) {
    __tsan_acquire((void *)key);
}

void hqi_sanitizer_release(const void *key) {
    __tsan_release((void *)key);
}

void hqi_sanitizer_look_away(void) {
    AnnotateIgnoreWritesBegin(__FILE__, __LINE__);
}

void hqi_sanitizer_look_back(void) {
    AnnotateIgnoreWritesEnd(__FILE__, __LINE__);
}
