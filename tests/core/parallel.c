/* Which threads run the pieces of a parallel loop, and when they give way. */
#include "load.h"

enum { ITEMS = 64, ROUNDS = 200 };

#define PATIENCE (600000 * MILLISECOND)

static _Thread_local bool is_main_thread;

/* A sync looks for pieces only for a moment. This first loop ends in that moment, so that the next
 * one starts in it. Starts as all zeroes. */
typedef struct {
    atomic_bool began;
    atomic_bool syncing;
} prelude;

static int last_until_sync(void *args, size_t begin, size_t end) {
    prelude *self = args;
    self->began = true;
    while (!self->syncing)
        continue;
    compute_for(5000 * (end - begin));
    return 0;
}

/* Comes just before the sync. */
static void end_prelude(prelude *self) {
    EVENTUALLY(self->began);
    self->syncing = true;
}

/* Leaves one of the two workers, and so a core for this thread. */
static void hold_a_worker(gate *self) {
    run_on_own_queues(open_device("cpu:1"), HQ_QUEUE_COMPUTE, stand_at_gate, self, 1);
    EVENTUALLY(self->entered);
}

static void let_worker_go(gate *self) {
    self->open = true;
    OK(hq_device_sync(open_device("cpu:1"), HQ_FOREVER));
}

static int keep_off_main_thread(void *args, size_t begin, size_t end) {
    (void)args;
    EXPECT(!is_main_thread);
    compute_for(10000 * (end - begin));
    return 0;
}

TEST_EACH(only_a_queue_sync_without_a_timeout_or_an_alarm_runs_pieces, 5) {
    setenv("HQ_THREADS", "2", 1);
    if (variant == 4)
        setenv("HQ_HANG_SECONDS", "600", 1);
    is_main_thread = true;
    hq_queue *queue = new_queue(open_device("cpu"), 0);
    hq_event *event = new_event(variant == 1 ? HQ_EVENT_BUSY_WAIT : HQ_EVENT_BLOCKING_SYNC);
    for (int i = 0; i < ROUNDS; i++) {
        gate other_worker = {0};
        prelude first = {0};
        hold_a_worker(&other_worker);
        OK(hq_queue_parallel(queue, last_until_sync, &first, 0, 2, 1));
        OK(hq_queue_parallel(queue, keep_off_main_thread, NULL, 0, 6, 1));
        OK(hq_event_record(event, queue));
        end_prelude(&first);
        OK(variant == 0   ? hq_queue_sync(queue, PATIENCE)
           : variant == 3 ? hq_device_sync(hq_queue_device(queue), HQ_FOREVER)
           : variant == 4 ? hq_queue_sync(queue, HQ_FOREVER)
                          : hq_event_sync(event, HQ_FOREVER));
        let_worker_go(&other_worker);
    }
    hq_event_release(event);
    hq_queue_release(queue);
}

/* On the main thread, a piece knows that the sync has begun. */
static int give_a_later_loop(void *given, size_t begin, size_t end) {
    if (is_main_thread && !atomic_exchange((atomic_bool *)given, true))
        OK(hq_queue_parallel(hq_queue_current(), keep_off_main_thread, NULL, 0, 6, 1));
    compute_for(5000 * (end - begin));
    return 0;
}

TEST(a_sync_runs_no_piece_of_a_later_loop) {
    setenv("HQ_THREADS", "2", 1);
    is_main_thread = true;
    hq_queue *queue = new_queue(open_device("cpu"), 0);
    for (int i = 0; i < ROUNDS; i++) {
        gate other_worker = {0};
        prelude first = {0};
        atomic_bool given = false;
        hold_a_worker(&other_worker);
        OK(hq_queue_parallel(queue, last_until_sync, &first, 0, 2, 1));
        OK(hq_queue_parallel(queue, give_a_later_loop, &given, 0, 6, 1));
        end_prelude(&first);
        OK(hq_queue_sync(queue, HQ_FOREVER));
        OK(hq_queue_sync(queue, PATIENCE));
        let_worker_go(&other_worker);
    }
    hq_queue_release(queue);
}

static int doze_in_piece(void *args, size_t begin, size_t end) {
    (void)begin;
    (void)end;
    return doze_in_hall(args);
}

TEST(a_piece_that_sleeps_keeps_its_worker) {
    setenv("HQ_THREADS", "3", 1);
    hq_device *device = open_device("cpu");
    hq_queue *queue = new_queue(device, 0);
    hall all = {0};
    OK(hq_queue_parallel(queue, doze_in_piece, &all, 0, ITEMS, 1));
    EVENTUALLY(all.census.inside >= 3);
    run_on_own_queues(device, HQ_QUEUE_COMPUTE, doze_in_hall, &all, 1);
    IS(hq_device_sync(device, 100 * MILLISECOND), HQ_ERR_TIMEOUT);
    all.open = true;
    OK(hq_device_sync(device, HQ_FOREVER));
    EXPECT(all.census.peak == 3);
    hq_queue_release(queue);
}

typedef struct {
    atomic_size_t items;
    outcome callback;
    atomic_int tasks;
} long_loop;

enum { LONG_LOOP_ITEMS = 1000 };

static bool others_have_run(const long_loop *self) {
    return self->callback.calls && self->tasks;
}

/* The loop is slow for as long as the others wait, and must not end before they have run. */
static int dawdle(void *args, size_t begin, size_t end) {
    long_loop *self = args;
    if (!others_have_run(self))
        compute_for(10 * MILLISECOND);
    self->items += end - begin;
    EXPECT(self->items < LONG_LOOP_ITEMS || others_have_run(self));
    return 0;
}

TEST(a_long_loop_lets_a_callback_and_another_queue_through) {
    setenv("HQ_THREADS", "1", 1);
    hq_device *device = open_device("cpu");
    hq_queue *queue = new_queue(device, 0);
    hq_event *event = new_event(0);
    long_loop loop = {0};
    OK(hq_queue_parallel(queue, dawdle, &loop, 0, LONG_LOOP_ITEMS, 1));
    EVENTUALLY(loop.items > 0);
    OK(hq_event_on_complete(event, note_outcome, &loop.callback));
    EVENTUALLY(loop.callback.calls);
    run_on_own_queues(device, HQ_QUEUE_COMPUTE, count_up, &loop.tasks, 1);
    OK(hq_queue_sync(queue, PATIENCE));
    EXPECT(loop.items == LONG_LOOP_ITEMS);
    hq_event_release(event);
    hq_queue_release(queue);
}

/* Not atomic, so that the thread sanitizer checks the order between loops. */
static unsigned last_round[ITEMS];

typedef struct {
    unsigned round;
    size_t count;
    size_t count_before;
} lap;

/* Items change places in each round, and so threads. */
static int run_lap(void *args, size_t begin, size_t end) {
    const lap *self = args;
    EXPECT(end <= self->count);
    for (size_t i = begin; i < end; i++) {
        const size_t item = (i + self->round) % self->count;
        EXPECT(item < self->count_before ? last_round[item] == self->round - 1
                                         : last_round[item] < self->round);
        last_round[item] = self->round;
    }
    return 0;
}

TEST_EACH(short_loops_back_to_back_keep_their_order, 4) {
    setenv("HQ_THREADS", "8", 1);
    hq_queue *queue = new_queue(open_device("cpu"), variant == 3 ? HQ_QUEUE_BLOCKING : 0);
    const unsigned loops_per_sync[] = {1, 7, 5000, 5000};
    for (lap next = {.round = 1}; next.round <= 5000; next.round++) {
        next.count_before = next.count;
        next.count = 1 + next.round * 37 % ITEMS;
        OK(hq_queue_parallel(queue, run_lap, &next, sizeof next, next.count, next.round % 3));
        if (next.round % loops_per_sync[variant] == 0) {
            OK(hq_queue_sync(queue, HQ_FOREVER));
            for (size_t i = 0; i < next.count; i++)
                EXPECT(last_round[i] == next.round);
        }
    }
    OK(hq_queue_sync(queue, HQ_FOREVER));
    hq_queue_release(queue);
}

typedef struct {
    gate other_worker;
    census pieces;
} latecomer;

static int free_the_other_worker(void *args, size_t begin, size_t end) {
    latecomer *self = args;
    census_enter(&self->pieces);
    self->other_worker.open = true;
    uv_sleep((unsigned)(end - begin));
    census_leave(&self->pieces);
    return 0;
}

/* A worker that was called for one loop arrives in the next, in which the sync has its place. */
TEST(a_late_worker_and_a_sync_do_not_both_take_part) {
    setenv("HQ_THREADS", "2", 1);
    hq_queue *queue = new_queue(open_device("cpu"), 0);
    for (int i = 0; i < ROUNDS; i++) {
        latecomer round = {0};
        prelude first = {0};
        hold_a_worker(&round.other_worker);
        OK(hq_queue_parallel(queue, last_until_sync, &first, 0, 2, 1));
        OK(hq_queue_parallel(queue, free_the_other_worker, &round, 0, 6, 1));
        end_prelude(&first);
        OK(hq_queue_sync(queue, HQ_FOREVER));
        let_worker_go(&round.other_worker);
        EXPECT(round.pieces.peak <= 2);
    }
    hq_queue_release(queue);
}
