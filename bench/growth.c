/* What hq costs in memory, threads and idle time, and how its costs grow. */
#include "bench.h"

#include <hq/uv.h>

#include <sys/resource.h>

enum { MANY = 100000 };

static hq_device *cpu;
static hq_event *gate;
static hq_queue *queues[MANY];

static hq_promise *shut_gate(void) {
    hq_promise *promise = NULL;
    MUST(hq_event_promise(gate, &promise));
    return promise;
}

static void ignore_completion(void *arg, hq_status status) {
    (void)arg;
    (void)status;
}

static void measure_queues(long count) {
    const double before = heap_bytes();
    create_all(cpu, queues, count);
    print_at_most("an idle queue", (heap_bytes() - before) / (double)count, "B", 1024);
    hq_promise *promise = shut_gate();
    int threads = 0;
    for (long i = 0; i < count; i++) {
        MUST(hq_queue_wait_event(queues[i], gate));
        MUST(hq_queue_submit(queues[i], empty_task, NULL));
        threads = i == 0 ? thread_count() : threads;
    }
    print_at_most("threads added by 100,000 waiting queues", thread_count() - threads, "", 0);
    hq_promise_complete(promise, 0);
    sync_and_release_all(cpu, queues, count);
}

static void measure_pending(long count) {
    static hq_event *events[MANY];
    double before = heap_bytes();
    for (long i = 0; i < count; i++)
        MUST(hq_event_create(cpu, 0, &events[i]));
    print_at_most("an event", (heap_bytes() - before) / (double)count, "B", 128);
    for (long i = 0; i < count; i++)
        hq_event_release(events[i]);

    MUST(hq_shutdown(HQ_FOREVER)); /* or cached memory would hide a part of the cost */
    create_all(cpu, queues, 1);
    hq_promise *promise = shut_gate();
    MUST(hq_queue_wait_event(queues[0], gate));
    before = heap_bytes();
    for (long i = 0; i < count; i++)
        MUST(hq_queue_submit(queues[0], empty_task, NULL));
    print_at_most("a pending task", (heap_bytes() - before) / (double)count, "B", 48);

    uv_loop_t uv;
    hq_loop *loop = NULL;
    uv_loop_init(&uv);
    MUST(hq_loop_attach(&uv, &loop));
    before = heap_bytes();
    for (long i = 0; i < count; i++)
        MUST(hq_loop_on_complete(loop, gate, ignore_completion, NULL));
    for (int i = 0; i < 100; i++) /* the loop gets to them, and finds that they have to wait */
        uv_run(&uv, UV_RUN_NOWAIT);
    print_at_most("a pending loop callback", (heap_bytes() - before) / (double)count, "B", 128);
    hq_loop_detach(loop);
    uv_run(&uv, UV_RUN_DEFAULT);
    uv_loop_close(&uv);
    hq_promise_complete(promise, 0);
    sync_and_release_all(cpu, queues, 1);
}

static double drain_backlog(size_t tenfold) {
    const long count = scaled(100000) * (tenfold ? 10 : 1);
    create_all(cpu, queues, 1);
    hq_promise *promise = shut_gate();
    const double started = now_ns();
    MUST(hq_queue_wait_event(queues[0], gate));
    for (long i = 0; i < count; i++)
        MUST(hq_queue_submit(queues[0], empty_task, NULL));
    hq_promise_complete(promise, 0);
    sync_and_release_all(cpu, queues, 1);
    return (now_ns() - started) / (double)count;
}

static double pass_barriers(size_t tenfold) {
    const long count = tenfold ? 640 : 64;
    const long rounds = scaled(100);
    create_all(cpu, queues, count);
    const double started = now_ns();
    for (long round = 0; round < rounds; round++) {
        for (long i = 0; i < count; i++)
            MUST(hq_queue_submit(queues[i], empty_task, NULL));
        MUST(hq_device_barrier(cpu));
    }
    sync_and_release_all(cpu, queues, count);
    return (now_ns() - started) / (double)(rounds * count);
}

static double wake_waiters(size_t tenfold) {
    const long count = scaled(MANY / 10) * (tenfold ? 10 : 1);
    create_all(cpu, queues, count);
    hq_promise *promise = shut_gate();
    const double started = now_ns();
    for (long i = 0; i < count; i++) {
        MUST(hq_queue_wait_event(queues[i], gate));
        MUST(hq_queue_submit(queues[i], empty_task, NULL));
    }
    hq_promise_complete(promise, 0);
    sync_and_release_all(cpu, queues, count);
    return (now_ns() - started) / (double)count;
}

static void measure_growth(const char *what, bench_fn run) {
    double ns[2];
    measure(run, 2, ns);
    print_at_most(what, ns[1] / ns[0], "x", 2);
}

static void record_and_wait(long rounds) {
    for (long i = 0; i < rounds; i++) {
        MUST(hq_queue_wait_event(queues[i % 2], gate));
        MUST(hq_queue_submit(queues[i % 2], empty_task, NULL));
        MUST(hq_event_record(gate, queues[i % 2]));
        if (i % 1000 == 999)
            MUST(hq_event_sync(gate, HQ_FOREVER));
    }
    MUST(hq_device_sync(cpu, HQ_FOREVER));
    uv_sleep(20); /* for the workers to fall asleep */
}

static void stay_idle(void) {
    uv_sleep((unsigned)scaled(1000));
}

static void sleep_in_sync(void) {
    hq_promise *promise = shut_gate();
    VERIFY(hq_event_sync(gate, (uint64_t)scaled(1000) * 1000000) == HQ_ERR_TIMEOUT);
    hq_promise_complete(promise, 0);
}

static long wake_ups_of_other_threads(void) {
    struct rusage all;
    struct rusage own;
    getrusage(RUSAGE_SELF, &all);
    getrusage(RUSAGE_THREAD, &own);
    return all.ru_nvcsw - own.ru_nvcsw;
}

void bench_growth(void) {
    MUST(hq_device_open("cpu", &cpu));
    MUST(hq_event_create(cpu, HQ_EVENT_BLOCKING_SYNC, &gate));
    print_heading("Cost and growth");
    measure_queues(scaled(MANY));
    measure_pending(scaled(MANY));
    measure_growth("time per task at ten times the backlog", drain_backlog);
    measure_growth("time per queue at ten times the barrier's queues", pass_barriers);
    measure_growth("time per waiter at ten times the waiters", wake_waiters);

    create_all(cpu, queues, 2);
    record_and_wait(scaled(100000));
    const double before = heap_bytes();
    record_and_wait(scaled(10000000));
    print_at_most("heap growth in ten million record-and-wait rounds",
                  (heap_bytes() - before) / 1024, "KiB", 16);
    stay_idle(); /* any surplus workers retire */
    const long wake_ups = wake_ups_of_other_threads();
    print_at_most("CPU while idle", percent_of_core(stay_idle), "%", 1);
    print_at_most("wake-ups in that second", (double)(wake_ups_of_other_threads() - wake_ups), "",
                  0);
    print_at_most("CPU during a blocking sync", percent_of_core(sleep_in_sync), "%", 1);
    sync_and_release_all(cpu, queues, 2);
    hq_event_release(gate);
}
