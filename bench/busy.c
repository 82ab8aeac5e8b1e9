#include "busy.h"

#include <math.h>
#include <stdatomic.h>
#include <uv.h>

static atomic_bool stopping;
static atomic_size_t started;
static double length_ns;
static uv_thread_t *threads;
static size_t threads_made;
static hq_device *cpu; /* NULL unless the load is on queues */

static int spin(void *arg) {
    (void)arg;
    const double end = now_ns() + length_ns;
    started++;
    while (!stopping && now_ns() < end)
        continue;
    return 0;
}

static void spin_on_thread(void *arg) {
    spin(arg);
}

static void await_start(size_t count) {
    do
        uv_sleep(1);
    while (started < count);
}

void busy_start_threads(size_t count) {
    length_ns = INFINITY;
    threads = calloc(count, sizeof *threads);
    VERIFY(threads);
    for (threads_made = 0; threads_made < count; threads_made++)
        VERIFY(uv_thread_create(&threads[threads_made], spin_on_thread, NULL) == 0);
    await_start(count);
}

void busy_start_queues(size_t count, long tasks_each, double task_ns) {
    hq_event *gate = NULL;
    hq_promise *promise = NULL;
    length_ns = task_ns;
    MUST(hq_device_open("cpu", &cpu));
    /* The gate keeps the backlog whole, however long it takes to submit. */
    MUST(hq_event_create(cpu, HQ_EVENT_BLOCKING_SYNC, &gate));
    MUST(hq_event_promise(gate, &promise));
    for (size_t i = 0; i < count; i++) {
        hq_queue *queue = NULL;
        MUST(hq_queue_create(cpu, 0, &queue));
        MUST(hq_queue_wait_event(queue, gate));
        for (long task = 0; task < tasks_each; task++)
            MUST(hq_queue_submit(queue, spin, NULL));
        hq_queue_release(queue);
    }
    hq_promise_complete(promise, 0);
    hq_event_release(gate);
    const size_t cores = uv_available_parallelism();
    await_start(count < cores ? count : cores);
}

void busy_stop(void) {
    stopping = true;
    if (cpu)
        MUST(hq_device_sync(cpu, HQ_FOREVER));
    while (threads_made > 0)
        uv_thread_join(&threads[--threads_made]);
    free(threads);
    threads = NULL;
    cpu = NULL;
    started = 0;
    stopping = false;
}
