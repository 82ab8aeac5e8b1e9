/* What tasks, launch functions and parallel loops share: copied arguments, and how they end. */
#pragma once

#include "queue/queue.h"

#include <hq/buffer.h>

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

/* For a step: fails the queue with that. Cold, so that its labels stay out of every task's stack
 * frame. */
__attribute__((cold, noinline)) void hqi_user_fail(hq_queue *queue, const char *kind,
                                                   const char *name, int code);

/* For a step. False, with the queue failed, if its device cannot be made current. */
bool hqi_queue_enter_device(hq_queue *queue, hqi_scope *scope);

/* The operation for any hq_work. Behind it lie the copies of its name and its arguments. */
typedef struct hqi_work_op {
    hqi_sized_op op;
    union {
        hq_task_fn task;
        hq_launch_fn launch;
        hq_range_fn range;
    } fn;
    void *arg;
    void (*cleanup)(void *arg);
    const char *name;
    size_t count;
    size_t grain;
    size_t held_count;
    hq_buffer *held[]; /* owned */
} hqi_work_op;

/* For a step: the user's code starts, and the hang report may show its name until it has ended. */
static inline void hqi_work_show(hq_queue *queue, const char *name) {
    if (name)
        hqi_timeline_show_task(&queue->timeline, name);
}

static inline void hqi_work_hide(hq_queue *queue, const char *name) {
    if (name && !hqi_forked())
        hqi_timeline_show_task(&queue->timeline, NULL);
}

/* For a step, once the work has run or been skipped. */
hqi_step hqi_work_end(const hqi_work_op *op);
