/* A prefix sum in phases. Each queue reads what others wrote in the phase before, and one
 * device-wide barrier between phases orders them all, without blocking this thread. */
#include "must.h"

enum { QUEUES = 8, PHASES = 3 };

static int sums[PHASES + 1][QUEUES] = {{1, 2, 3, 4, 5, 6, 7, 8}};

typedef struct {
    int phase;
    int index;
} cell;

static int add_neighbour(void *arg) {
    const cell *at = arg;
    const int *before = sums[at->phase];
    const int neighbour = at->index - (1 << at->phase);
    sums[at->phase + 1][at->index] = before[at->index] + (neighbour >= 0 ? before[neighbour] : 0);
    return 0;
}

int main(void) {
    hq_device *device = NULL;
    hq_queue *queues[QUEUES];
    must(hq_device_open(NULL, &device));
    for (int i = 0; i < QUEUES; i++)
        must(hq_queue_create(device, HQ_QUEUE_NON_BLOCKING, &queues[i]));

    /* The first queue starts late. The reader has no work, so only a barrier can hold it back.
     * That shows the barrier at work, which right sums cannot: they may come about by luck. */
    hq_queue *reader = named_queue(device, HQ_QUEUE_NON_BLOCKING, "reader");
    hq_event *start = NULL;
    hq_promise *go = NULL;
    must(hq_event_create(NULL, HQ_EVENT_BLOCKING_SYNC, &start));
    must(hq_event_promise(start, &go));
    must(hq_queue_wait_event(queues[0], start));

    bool held = true;
    for (int phase = 0; phase < PHASES && held; phase++) {
        for (int i = 0; i < QUEUES; i++) {
            cell at = {phase, i};
            const hq_task task = {.run = add_neighbour, .arg = &at, .arg_size = sizeof at};
            must(hq_queue_submit_task(queues[i], &task));
        }
        must(hq_device_barrier(device));
        held = hq_queue_query(reader) == HQ_NOT_READY;
    }
    hq_promise_complete(go, 0);
    must(hq_queue_sync(reader, HQ_FOREVER));
    if (!held)
        fputs("barrier: the reader did not wait for the late queue\n", stderr);

    bool right = held;
    for (int i = 0; i < QUEUES; i++) {
        printf("%d%c", sums[PHASES][i], i + 1 < QUEUES ? ' ' : '\n');
        right &= sums[PHASES][i] == (i + 1) * (i + 2) / 2;
        hq_queue_release(queues[i]);
    }
    hq_queue_release(reader);
    hq_event_release(start);
    must(hq_shutdown(HQ_FOREVER));
    return right ? EXIT_SUCCESS : EXIT_FAILURE;
}
