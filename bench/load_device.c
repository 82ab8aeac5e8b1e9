/* What hq adds in serving a device: how late it notices, what waiting costs, and how costs grow. */
#include "busy.h"
#include "load.h"
#include "stand_in.h"

#include <stdatomic.h>
#include <uv.h>

enum { KERNEL_NS = 16 * MS, LONG_TASK_NS = 80 * MS, WAITERS = 500 };
enum { SHORT_CHAIN = 500, LONG_CHAIN = 5000, FEW_STREAMS = 50, MANY_STREAMS = 2000, USES = 10000 };

static hq_device *stand_in;
static hq_queue *queues[LONG_CHAIN];

/* Lengths differ by up to a few milliseconds, or each kernel would end at the same point between
 * two polls. */
static double launch_kernel(void) {
    static long launches;
    const long length_ns = KERNEL_NS + launches++ * 1237 % 4000 * US;
    return stand_in_launch(queues[0], (double)scaled(length_ns));
}

static double time_late_sync(size_t on_plain_threads) {
    const size_t cores = uv_available_parallelism();
    create_all(stand_in, queues, 1);
    if (on_plain_threads)
        busy_start_threads(cores);
    else
        busy_start_queues(cores, 4, (double)scaled(LONG_TASK_NS));
    const double ends = launch_kernel();
    MUST(hq_device_sync(stand_in, (uint64_t)60000 * MS));
    const double late = now_ns() - ends;
    VERIFY(late >= 0);
    busy_stop();
    sync_and_release_all(stand_in, queues, 1);
    return late;
}

void load_late_sync(hq_device *device) {
    double ns[2];
    stand_in = device;
    measure(time_late_sync, 2, ns);
    /* A sync that sleeps may be a millisecond late, so a smaller difference says nothing. */
    print_at_most("late-sync: beyond that with load on plain threads", (ns[0] - ns[1]) / MS, "ms",
                  1);
    print_figure("  lateness while 80 ms tasks fill the workers", ns[0] / MS, "ms");
    print_figure("  lateness with that load on plain threads", ns[1] / MS, "ms");
}

typedef struct {
    uv_sem_t posted;
    double woken_ns;
} bare_sleeper;

static void await_post(void *arg) {
    bare_sleeper *self = arg;
    uv_sem_wait(&self->posted);
    self->woken_ns = now_ns();
}

/* The floor under any callback on an idle machine: a thread that polls wakes one that sleeps. */
static double time_bare_wake(void) {
    bare_sleeper other = {.woken_ns = 0};
    uv_thread_t thread;
    VERIFY(uv_sem_init(&other.posted, 0) == 0 &&
           uv_thread_create(&thread, await_post, &other) == 0);
    create_all(stand_in, queues, 1);
    const double ends = launch_kernel();
    while (now_ns() < ends)
        continue;
    uv_sem_post(&other.posted);
    uv_thread_join(&thread);
    uv_sem_destroy(&other.posted);
    sync_and_release_all(stand_in, queues, 1);
    return other.woken_ns - ends;
}

static double time_late_callback(size_t sleeps) {
    if (sleeps == 2)
        return time_bare_wake();
    hq_event *event = NULL;
    create_all(stand_in, queues, 1);
    MUST(hq_event_create(stand_in, sleeps ? HQ_EVENT_BLOCKING_SYNC : HQ_EVENT_BUSY_WAIT, &event));
    const double ends = launch_kernel();
    MUST(hq_event_record(event, queues[0]));
    const double late = await_callback(event) - ends;
    VERIFY(late >= 0);
    hq_event_release(event);
    sync_and_release_all(stand_in, queues, 1);
    return late;
}

void load_late_callback(hq_device *device) {
    double ns[3];
    stand_in = device;
    measure(time_late_callback, 3, ns);
    print_at_most("late-callback: busy-wait, beyond a bare wake-up", (ns[0] - ns[2]) / US, "us",
                  50);
    print_figure("  after a kernel, with a busy-wait event", ns[0] / US, "us");
    print_figure("  waking a sleeping thread takes", ns[2] / US, "us");
    print_at_most("late-callback: after a kernel, blocking-sync event", ns[1] / US, "us", 1000);
}

static void count_call(void *calls, hq_status status) {
    MUST(status);
    ++*(atomic_long *)calls;
}

static void sleep_a_second(void) {
    uv_sleep((unsigned)scaled(1000));
}

void load_waiters(hq_device *device) {
    const long count = scaled(WAITERS);
    atomic_long calls = 0;
    hq_event *event = NULL;
    stand_in = device;
    create_all(stand_in, queues, count);
    MUST(hq_event_create(stand_in, HQ_EVENT_BLOCKING_SYNC, &event));
    stand_in_hold(true);
    for (long i = 0; i < count; i++) {
        stand_in_launch(queues[i], US);
        MUST(hq_event_record(event, queues[i]));
        MUST(hq_event_on_complete(event, count_call, &calls));
    }
    sleep_a_second(); /* for any threads to start, and for polling to slow down */
    const double percent = percent_of_core(sleep_a_second);
    VERIFY(calls == 0);
    stand_in_hold(false);
    hq_event_release(event);
    sync_and_release_all(stand_in, queues, count);
    MUST(hq_shutdown(HQ_FOREVER)); /* which waits for callbacks */
    VERIFY(calls == count);
    print_at_most("waiters: CPU with 500 streams' sleeping waiters", percent, "%", 10);
}

static double time_chain(size_t is_long) {
    const long count = scaled(is_long ? LONG_CHAIN : SHORT_CHAIN);
    hq_event *last = NULL;
    double ends = 0;
    create_all(stand_in, queues, count);
    MUST(hq_event_create(stand_in, 0, &last));
    stand_in_hold(true);
    for (long i = 0; i < count; i++) {
        MUST(hq_queue_wait_event(queues[i], last));
        const double before = ends;
        ends = stand_in_launch(queues[i], 1);
        VERIFY(ends > before);
        MUST(hq_event_record(last, queues[i]));
    }
    /* All the work ends at once, so what remains is hq's bookkeeping. */
    const double started = now_ns();
    stand_in_hold(false);
    MUST(hq_event_sync(last, HQ_FOREVER));
    const double each = (now_ns() - started) / (double)count;
    hq_event_release(last);
    sync_and_release_all(stand_in, queues, count);
    return each;
}

static void measure_growth(const char *what, bench_fn run, const char *few, const char *many) {
    double ns[2];
    measure(run, 2, ns);
    print_at_most(what, ns[1] / ns[0], "x", 3);
    print_figure(few, ns[0], "ns");
    print_figure(many, ns[1], "ns");
}

void load_chain(hq_device *device) {
    stand_in = device;
    measure_growth("chain: a sync behind ten times the native waits", time_chain,
                   "  per queue, with 500", "  per queue, with 5000");
}

static void use_buffer(hq_buffer *buffer, long streams, long uses) {
    for (long i = 0; i < uses; i++) {
        stand_in_launch(queues[i % streams], 1);
        MUST(hq_queue_keep(queues[i % streams], buffer));
    }
}

static double time_uses(size_t on_many) {
    const long streams = scaled(on_many ? MANY_STREAMS : FEW_STREAMS);
    const long uses = scaled(USES);
    hq_buffer *buffer = NULL;
    create_all(stand_in, queues, streams);
    MUST(hq_buffer_create(stand_in, 256, HQ_BUFFER_DEVICE, &buffer));
    stand_in_hold(true);
    use_buffer(buffer, streams, streams); /* so that every timed use finds all streams pending */
    const double started = now_ns();
    use_buffer(buffer, streams, uses);
    const double each = (now_ns() - started) / (double)uses;
    stand_in_hold(false);
    hq_buffer_release(buffer);
    sync_and_release_all(stand_in, queues, streams);
    return each;
}

void load_shared_buffer(hq_device *device) {
    stand_in = device;
    measure_growth("shared-buffer: a use at 40 times the streams", time_uses,
                   "  per use, on 50 streams", "  per use, on 2000 streams");
}
