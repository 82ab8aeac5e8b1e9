/* Cancelling a backlog, against running it. */
#include "bench.h"

typedef enum { RUN, SKIP, CALL_ONLY, VARIANTS } variant;

static double time_backlog(size_t which) {
    hq_device *cpu = NULL;
    hq_queue *queue = NULL;
    hq_event *event = NULL;
    hq_promise *gate = NULL;
    const long count = scaled(1000000);
    MUST(hq_device_open("cpu", &cpu));
    create_all(cpu, &queue, 1);
    MUST(hq_event_create(cpu, HQ_EVENT_BLOCKING_SYNC, &event));
    MUST(hq_event_promise(event, &gate));
    MUST(hq_queue_wait_event(queue, event));
    for (long i = 0; i < count; i++)
        MUST(hq_queue_submit(queue, empty_task, NULL));
    MUST(hq_event_record(event, queue));

    const double started = now_ns();
    if (which != RUN)
        MUST(hq_queue_cancel(queue));
    const double call_ns = now_ns() - started;
    hq_promise_complete(gate, 0);
    VERIFY(hq_event_sync(event, HQ_FOREVER) == (which == RUN ? HQ_OK : HQ_ERR_CANCELLED));
    const double each_ns = (now_ns() - started) / (double)count;
    hq_event_release(event);
    sync_and_release_all(cpu, &queue, 1);
    return which == CALL_ONLY ? call_ns : each_ns;
}

void bench_cancel(void) {
    double ns[VARIANTS];
    measure(time_backlog, VARIANTS, ns);
    print_heading("Cancelling a million tasks");
    print_at_most("the call", ns[CALL_ONLY] / 1e3, "us", 1000);
    print_at_most("skipping them, over running them empty", ns[SKIP] / ns[RUN], "x", 1);
}
