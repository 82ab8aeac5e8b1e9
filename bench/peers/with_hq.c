#include "sample.h"

#include <hq/hq.h>

#include <stdlib.h>

#define MUST(call) ((call) == HQ_OK ? (void)0 : work_fail(__FILE__, __LINE__, hq_last_error()))

static hq_device *cpu;

static void create_queues(hq_queue **queues, size_t count, unsigned flags) {
    for (size_t i = 0; i < count; i++)
        MUST(hq_queue_create(cpu, HQ_QUEUE_COMPUTE | flags, &queues[i]));
}

static void finish_queues(hq_queue **queues, size_t count) {
    for (size_t i = 0; i < count; i++) {
        MUST(hq_queue_sync(queues[i], HQ_FOREVER));
        hq_queue_release(queues[i]);
    }
}

static void create_events(hq_event **events, size_t count) {
    for (size_t i = 0; i < count; i++)
        MUST(hq_event_create(cpu, HQ_EVENT_BLOCKING_SYNC, &events[i]));
}

static void release_events(hq_event **events, size_t count) {
    for (size_t i = 0; i < count; i++)
        hq_event_release(events[i]);
}

/* The task's number travels in the pointer, so there is no argument to copy. */
static void submit(hq_queue *queue, hq_task_fn run, uintptr_t number) {
    MUST(hq_queue_submit(queue, run, (void *)number)); /* NOLINT(performance-no-int-to-ptr) */
}

static int run_cell(void *number) {
    stencil_task((uintptr_t)number / COLUMNS, (uintptr_t)number % COLUMNS);
    return 0;
}

static void stencil(size_t rows) {
    hq_queue *queues[COLUMNS];
    hq_event *events[2][COLUMNS];
    create_queues(queues, COLUMNS, HQ_QUEUE_NON_BLOCKING);
    create_events(events[0], COLUMNS);
    create_events(events[1], COLUMNS);
    for (size_t row = 0; row < rows; row++) {
        hq_event *const *before = events[(row + 1) % 2];
        for (size_t column = 0; column < COLUMNS; column++) {
            if (column > 0)
                MUST(hq_queue_wait_event(queues[column], before[column - 1]));
            if (column < COLUMNS - 1)
                MUST(hq_queue_wait_event(queues[column], before[column + 1]));
            submit(queues[column], run_cell, row * COLUMNS + column);
            MUST(hq_event_record(events[row % 2][column], queues[column]));
        }
    }
    finish_queues(queues, COLUMNS);
    release_events(events[0], COLUMNS);
    release_events(events[1], COLUMNS);
}

static int run_stage(void *number) {
    pipeline_task((uintptr_t)number / STAGES, (uintptr_t)number % STAGES);
    return 0;
}

static void pipeline(size_t items) {
    hq_queue *queues[STAGES];
    hq_event *slots[IN_FLIGHT];
    create_queues(queues, STAGES, HQ_QUEUE_NON_BLOCKING);
    create_events(slots, IN_FLIGHT);
    for (size_t item = 0; item < items; item++) {
        for (size_t stage = 0; stage < STAGES; stage++) {
            MUST(hq_queue_wait_event(queues[stage], slots[item % IN_FLIGHT]));
            submit(queues[stage], run_stage, item * STAGES + stage);
            MUST(hq_event_record(slots[item % IN_FLIGHT], queues[stage]));
        }
    }
    finish_queues(queues, STAGES);
    release_events(slots, IN_FLIGHT);
}

static int run_parts(void *loop, size_t begin, size_t end) {
    for (size_t part = begin; part < end; part++)
        loop_task(*(const size_t *)loop, part);
    return 0;
}

static void loop_blocking(size_t loops) {
    hq_queue *queue = NULL;
    create_queues(&queue, 1, HQ_QUEUE_BLOCKING);
    for (size_t loop = 0; loop < loops; loop++)
        MUST(hq_queue_parallel(queue, run_parts, &loop, sizeof loop, PARTS, 1));
    hq_queue_release(queue);
}

static void loop_sync(size_t loops) {
    hq_queue *queue = NULL;
    create_queues(&queue, 1, HQ_QUEUE_NON_BLOCKING);
    for (size_t loop = 0; loop < loops; loop++) {
        MUST(hq_queue_parallel(queue, run_parts, &loop, sizeof loop, PARTS, 1));
        MUST(hq_queue_sync(queue, HQ_FOREVER));
    }
    hq_queue_release(queue);
}

static int run_part(void *number) {
    loop_task((uintptr_t)number / PARTS, (uintptr_t)number % PARTS);
    return 0;
}

static void loop_on_queues(size_t loops) {
    hq_queue *queues[PARTS];
    create_queues(queues, PARTS, HQ_QUEUE_NON_BLOCKING);
    for (size_t loop = 0; loop < loops; loop++) {
        for (size_t part = 0; part < PARTS; part++)
            submit(queues[part], run_part, loop * PARTS + part);
        MUST(hq_device_sync(cpu, HQ_FOREVER));
    }
    finish_queues(queues, PARTS);
}

const form *rival_start(unsigned threads) {
    static const form forms[] = {
        {"stencil", NULL, stencil},
        {"pipeline", NULL, pipeline},
        {"loop", NULL, loop_blocking},
        {"loop-sync", NULL, loop_sync},
        {"loop-queues", NULL, loop_on_queues},
        {NULL, NULL, NULL},
    };
    char text[16];
    snprintf(text, sizeof text, "%u", threads);
    REQUIRE(setenv("HQ_THREADS", text, 1) == 0);
    MUST(hq_device_open("cpu", &cpu));
    REQUIRE(hq_worker_count() == threads);
    return forms;
}
