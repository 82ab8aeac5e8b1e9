/* What HQ_TRACE adds to a task. hq reads the variable once, so each sample is a process. */
#include "bench.h"

static double time_tasks(void) {
    hq_device *cpu = NULL;
    hq_queue *queue = NULL;
    const long count = scaled(500000);
    MUST(hq_device_open("cpu", &cpu));
    MUST(hq_queue_create(cpu, 0, &queue));
    const double started = now_ns();
    for (long i = 0; i < count; i++)
        MUST(hq_queue_submit(queue, empty_task, NULL));
    MUST(hq_queue_sync(queue, HQ_FOREVER));
    return (now_ns() - started) / (double)count;
}

static double sample(size_t traced) {
    return in_own_process("HQ_TRACE", traced ? "/dev/null" : "", time_tasks);
}

void bench_tracing(void) {
    double ns[2];
    measure(sample, 2, ns);
    print_heading("Tracing");
    print_at_most("time that HQ_TRACE adds to a task", ns[1] - ns[0], "ns", 150);
}
