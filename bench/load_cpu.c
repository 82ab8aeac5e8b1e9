/* CPU queues beside tasks that sleep, a long backlog, and threads that hq does not own. */
#include "busy.h"
#include "load.h"
#include "rival.h"

#include <uv.h>

enum { SLEEPERS = 50, NAPS = 20 };
enum { BACKLOG_QUEUES = 1000, BACKLOG_TASKS = 100 };
enum { THREADS_PER_CORE = 3, CROWDED_SAMPLES = 5, CROWDED_SAMPLE_MS = 400 };

static hq_device *cpu;
static unsigned sleeper_flags;

static int nap(void *count) {
    uv_sleep(1);
    ++*(long *)count;
    return 0;
}

static void nap_on_hq(long *counts, long queues, long naps) {
    for (long i = 0; i < queues; i++) {
        hq_queue *queue = NULL;
        MUST(hq_queue_create(cpu, sleeper_flags, &queue));
        for (long task = 0; task < naps; task++)
            MUST(hq_queue_submit(queue, nap, &counts[i]));
        hq_queue_release(queue);
    }
    MUST(hq_device_sync(cpu, HQ_FOREVER));
}

static double time_naps(size_t on_baseline) {
    const rival *baseline = open_baseline();
    const long queues = scaled(SLEEPERS);
    const long naps = bench_divisor > 1 ? 2 : NAPS;
    any_queue *plain[SLEEPERS] = {0};
    long counts[SLEEPERS] = {0};
    MUST(hq_shutdown(HQ_FOREVER)); /* so that both pay for starting their threads */
    const double started = now_ns();
    if (on_baseline) {
        for (long i = 0; i < queues; i++) {
            plain[i] = baseline->queue_create();
            for (long task = 0; task < naps; task++)
                baseline->submit(plain[i], nap, &counts[i]);
        }
        for (long i = 0; i < queues; i++)
            baseline->queue_sync(plain[i]);
    } else {
        nap_on_hq(counts, queues, naps);
    }
    const double elapsed = now_ns() - started;
    for (long i = 0; i < queues; i++) {
        VERIFY(counts[i] == naps);
        if (on_baseline)
            baseline->queue_release(plain[i]);
    }
    return elapsed;
}

static void compare_sleepers(const char *what, unsigned flags, double limit) {
    hq_queue *probe = NULL;
    const hq_status status = hq_queue_create(cpu, flags, &probe);
    if (status == HQ_ERR_INVALID) {
        print_outcome(what, "refused", "");
        return;
    }
    MUST(status);
    hq_queue_release(probe);
    double ns[2];
    sleeper_flags = flags;
    measure(time_naps, 2, ns);
    print_at_most(what, ns[0] / ns[1], "x", limit);
    print_figure("  a thread per queue takes", ns[1] / MS, "ms");
}

void load_sleepers(hq_device *device) {
    cpu = device;
    compare_sleepers("sleepers: 50 x 20 naps of 1 ms, with HQ_QUEUE_IO", HQ_QUEUE_IO, 1.25);
    compare_sleepers("sleepers: 50 x 20 naps of 1 ms, with no flag", 0, 3);
}

static double time_callback(size_t variant) {
    (void)variant;
    hq_event *complete = NULL;
    MUST(hq_event_create(cpu, 0, &complete));
    busy_start_queues((size_t)scaled(BACKLOG_QUEUES), scaled(BACKLOG_TASKS), 100 * US);
    const double asked = now_ns();
    const double delay = await_callback(complete) - asked;
    busy_stop();
    hq_event_release(complete);
    return delay;
}

void load_backlog(hq_device *device) {
    cpu = device;
    double ns = time_callback(0);
    /* A callback that waits for the backlog takes seconds, and one such sample says enough. */
    const bool slow = ns > 500 * MS;
    if (!slow)
        measure(time_callback, 1, &ns);
    print_at_most("backlog: a callback beside 1000 busy queues", ns / MS, "ms", 1);
    if (slow)
        puts("  from one sample");
}

static hq_queue *trip_queue;
static uv_sem_t there, back;
static long trips_served;
static bool closing; /* published by `there` */

static int serve_trip(void *arg) {
    (void)arg;
    trips_served++;
    return 0;
}

static void serve_semaphore(void *arg) {
    while (uv_sem_wait(&there), !closing) {
        serve_trip(arg);
        uv_sem_post(&back);
    }
}

static void trip_on_hq(void) {
    MUST(hq_queue_submit(trip_queue, serve_trip, NULL));
    MUST(hq_queue_sync(trip_queue, HQ_FOREVER));
}

static void trip_on_semaphores(void) {
    uv_sem_post(&there);
    uv_sem_wait(&back);
}

/* Gives the mean. A sample has a fixed length, as a trip may cost a microsecond or a time slice. */
static double time_trips(void (*trip)(void), double *longest) {
    trip(); /* its thread may have to start */
    const double started = now_ns();
    const double end = started + (double)scaled(CROWDED_SAMPLE_MS) * MS;
    double last = started;
    long trips = trips_served = 0;
    do {
        trip();
        VERIFY(trips_served == ++trips);
        const double now = now_ns();
        *longest = now - last > *longest ? now - last : *longest;
        last = now;
    } while (last < end);
    return (last - started) / (double)trips;
}

void load_crowded(hq_device *device) {
    uv_thread_t server;
    double worst[2] = {0, 1};
    double longest[2] = {0};
    closing = false;
    MUST(hq_queue_create(device, 0, &trip_queue));
    VERIFY(uv_sem_init(&there, 0) == 0 && uv_sem_init(&back, 0) == 0);
    VERIFY(uv_thread_create(&server, serve_semaphore, NULL) == 0);
    busy_start_threads(THREADS_PER_CORE * (size_t)uv_available_parallelism());
    for (int sample = 0; sample < CROWDED_SAMPLES && sample < bench_repeats; sample++) {
        const double on_hq = time_trips(trip_on_hq, &longest[0]);
        const double on_semaphores = time_trips(trip_on_semaphores, &longest[1]);
        if (on_hq / on_semaphores > worst[0] / worst[1]) {
            worst[0] = on_hq;
            worst[1] = on_semaphores;
        }
    }
    busy_stop();
    closing = true;
    uv_sem_post(&there);
    uv_thread_join(&server);
    uv_sem_destroy(&there);
    uv_sem_destroy(&back);
    hq_queue_release(trip_queue);
    print_at_most("crowded: a trip against semaphores, worst of five", worst[0] / worst[1], "x", 3);
    print_figure("  in that sample, a submit and sync takes", worst[0] / US, "us");
    print_figure("  and a trip on two semaphores", worst[1] / US, "us");
    print_figure("  the longest single submit and sync", longest[0] / MS, "ms");
    print_figure("  the longest single trip on two semaphores", longest[1] / MS, "ms");
}
