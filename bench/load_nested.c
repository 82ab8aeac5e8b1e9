/* Nested fork and join: a binary tree of tasks, each of which syncs its children's queues. */
#include "load.h"

#include <stdatomic.h>
#include <uv.h>

enum { DEPTH = 10, QUICK_DEPTH = 3, PATIENCE_MS = 3000, SPARE_THREADS = 4 };

static hq_device *cpu;
static int depth;
static double deadline_ns;
static atomic_long leaves;
static atomic_bool gave_up;
static int peak_threads;

/* All syncs share one deadline, so a tree that has run out of threads unwinds at once. */
static uint64_t time_left(void) {
    const double left = deadline_ns - now_ns();
    return left > 0 ? (uint64_t)left : 0;
}

static int fork_and_join(void *arg) {
    int below = *(const int *)arg - 1;
    if (below < 0) {
        leaves++;
        return 0;
    }
    if (gave_up)
        return 0;
    const hq_task child = {.run = fork_and_join, .arg = &below, .arg_size = sizeof below};
    hq_queue *queues[2] = {0};
    for (size_t i = 0; i < COUNT(queues); i++) {
        MUST(hq_queue_create(cpu, 0, &queues[i]));
        MUST(hq_queue_submit_task(queues[i], &child));
    }
    for (size_t i = 0; i < COUNT(queues); i++) {
        const hq_status status = hq_queue_sync(queues[i], time_left());
        VERIFY(status == HQ_OK || status == HQ_ERR_TIMEOUT);
        if (status == HQ_ERR_TIMEOUT)
            gave_up = true;
        hq_queue_release(queues[i]);
    }
    return 0;
}

/* The root times the tree, which leaves the main thread free to count threads. */
static int run_root(void *elapsed_ns) {
    const double started = now_ns();
    fork_and_join(&depth);
    VERIFY(gave_up || leaves == 1L << depth);
    *(double *)elapsed_ns = now_ns() - started;
    return 0;
}

static double time_tree(size_t variant) {
    (void)variant;
    if (gave_up)
        return 0;
    hq_queue *root = NULL;
    double elapsed_ns = 0;
    leaves = 0;
    deadline_ns = now_ns() + (double)PATIENCE_MS * MS;
    MUST(hq_queue_create(cpu, 0, &root));
    MUST(hq_queue_submit(root, run_root, &elapsed_ns));
    do {
        uv_sleep(1);
        const int threads = thread_count();
        peak_threads = threads > peak_threads ? threads : peak_threads;
    } while (hq_queue_query(root) == HQ_NOT_READY);
    /* After a timeout, tasks that were still running may have made more queues. */
    MUST(gave_up ? hq_shutdown(HQ_FOREVER) : hq_queue_sync(root, HQ_FOREVER));
    hq_queue_release(root);
    return elapsed_ns / (double)((2L << depth) - 2);
}

void load_fork_join(hq_device *device) {
    static const char what[] = "fork-join: time per sync in a tree of depth 10";
    const int threads_before = peak_threads = thread_count();
    double ns = 0;
    cpu = device;
    depth = bench_divisor > 1 ? QUICK_DEPTH : DEPTH;
    gave_up = false;
    measure(time_tree, 1, &ns);
    if (gave_up)
        print_outcome(what, "timed out", verdict(false));
    else
        print_figure(what, ns / US, "us");
    /* Each core may be on its own path from the root to a leaf. */
    print_at_most("fork-join: hq's threads at the peak", peak_threads - threads_before, "",
                  (double)uv_available_parallelism() * (DEPTH + 1) + SPARE_THREADS);
}
