/* What tasks, launch functions and parallel loops share: copied arguments, and how they fail. */
#pragma once

#include "queue/queue.h"

#include <string.h>

enum { HQI_ARGS_ALIGNMENT = _Alignof(max_align_t) };

hq_status hqi_args_check(const void *args, size_t size);

/* The bytes that an operation needs behind it for a copy. */
static inline size_t hqi_args_room(size_t size) {
    return size ? HQI_ARGS_ALIGNMENT - sizeof(hqi_op) + hqi_round_up(size, sizeof(hqi_op)) : 0;
}

/* What the user's function is to get: a copy in that room, or with a size of 0, `args` itself. */
static inline void *hqi_args_copy(char *room, const void *args, size_t size) {
    return size ? memcpy(hqi_align(room, HQI_ARGS_ALIGNMENT), args, size) : (void *)args;
}

/* The owned failure of code that has just returned `code` in this thread's top frame. */
hqi_failure *hqi_user_failure(hqi_timeline *timeline, const char *kind, const char *name, int code);
