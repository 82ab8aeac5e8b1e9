/* What gets a thread, and when. */
#include "load.h"

#include <pthread.h>
#include <sched.h>
#include <sys/resource.h>

TEST(the_worker_count_is_what_the_variable_says) {
    setenv("HQ_THREADS", "5", 1);
    EXPECT(hq_worker_count() == 5);
    hold_workers();
    let_workers_go();
}

/* For longer than the second after which a plain task would get help. */
TEST(a_worker_with_a_compute_task_is_never_replaced) {
    setenv("HQ_THREADS", "1", 1);
    hq_device *device = open_device("cpu");
    hall all = {0};
    run_on_own_queues(device, HQ_QUEUE_COMPUTE, spin_in_hall, &all, 3);
    IS(hq_device_sync(device, 1300 * MILLISECOND), HQ_ERR_TIMEOUT);
    all.open = true;
    OK(hq_device_sync(device, HQ_FOREVER));
    EXPECT(all.census.peak == 1);
}

/* The threads that stood in for the sleepers are still there when the compute tasks come. */
TEST(stand_ins_for_sleeping_tasks_do_not_raise_the_limit_on_compute_tasks) {
    setenv("HQ_THREADS", "2", 1);
    sleepers crowd;
    sleepers_start(&crowd, 0, 20);
    EVENTUALLY(crowd.started == 20);
    hold_workers();
    sleepers_end(&crowd);
    let_workers_go();
}

TEST(io_tasks_have_no_limit_and_their_threads_retire) {
    enum { TASKS = BLOCKED_LIMIT + 40 };
    setenv("HQ_THREADS", "1", 1);
    const int limit = threads_in_process() + 4; /* a worker, the monitor, a sanitizer's, a spare */
    sleepers crowd;
    sleepers_start(&crowd, HQ_QUEUE_IO, TASKS);
    EVENTUALLY(crowd.started == TASKS);
    hold_workers();
    let_workers_go();
    sleepers_end(&crowd);
    EVENTUALLY(threads_in_process() <= limit);
}

/* So many that a further worker each second would not do. */
TEST(sleeping_tasks_are_replaced_at_the_limit_of_open_files) {
    enum { TASKS = 400 };
    setenv("HQ_THREADS", "1", 1);
    struct rlimit files;
    EXPECT(getrlimit(RLIMIT_NOFILE, &files) == 0);
    EXPECT(setrlimit(RLIMIT_NOFILE, &(struct rlimit){0, files.rlim_max}) == 0);
    sleepers crowd;
    sleepers_start(&crowd, 0, TASKS);
    EVENTUALLY(crowd.started == TASKS);
    sleepers_end(&crowd);
    EXPECT(setrlimit(RLIMIT_NOFILE, &files) == 0);
}

enum { BACKLOG = 300 };
static atomic_int turns;
static atomic_int turns_before_callback = -1;

/* Slow until the callback has run, which leaves another thread ample time to run it. */
static int take_a_turn(void *arg) {
    (void)arg;
    turns++;
    if (turns_before_callback < 0)
        compute_for(10 * MILLISECOND);
    return 0;
}

static void note_turns(void *arg, hq_status status) {
    (void)arg;
    OK(status);
    turns_before_callback = turns;
}

TEST_EACH(a_callback_goes_ahead_of_queued_tasks, 2) {
    setenv("HQ_THREADS", "1", 1);
    hq_event *event = new_event(0);
    run_on_own_queues(open_device("cpu"), variant ? HQ_QUEUE_COMPUTE : 0, take_a_turn, NULL,
                      BACKLOG);
    OK(hq_event_on_complete(event, note_turns, NULL));
    OK(hq_shutdown(HQ_FOREVER));
    EXPECT(turns_before_callback < BACKLOG / 2);
    hq_event_release(event);
}

static int expect_complete(void *event) {
    OK(hq_event_query(event));
    return 0;
}

TEST(a_worker_ends_a_timing_event_before_it_turns_to_another_queue) {
    setenv("HQ_THREADS", "1", 1);
    hq_device *device = open_device("cpu");
    hq_queue *queue = new_queue(device, HQ_QUEUE_COMPUTE);
    hq_event *stop = new_event(HQ_EVENT_TIMING);
    hall work = {0};
    OK(hq_queue_submit(queue, spin_in_hall, &work));
    OK(hq_event_record(stop, queue));
    EVENTUALLY(work.census.inside);
    run_on_own_queues(device, HQ_QUEUE_COMPUTE, expect_complete, stop, 3);
    IS(hq_queue_sync(queue, 20 * MILLISECOND), HQ_ERR_TIMEOUT); /* more than its turn */
    work.open = true;
    OK(hq_device_sync(device, HQ_FOREVER));
    hq_event_release(stop);
    hq_queue_release(queue);
}

static void keep_to_one_core(void) {
    cpu_set_t one;
    CPU_ZERO(&one);
    CPU_SET((size_t)sched_getcpu(), &one);
    EXPECT(sched_setaffinity(0, sizeof one, &one) == 0);
}

static bool set_policy(int policy, int priority) {
    return pthread_setschedparam(pthread_self(), policy, &(struct sched_param){priority}) == 0;
}

/* A real-time thread that only yields keeps its core from every ordinary one. */
TEST(a_real_time_thread_in_a_busy_wait_sleeps_to_let_the_work_run) {
    keep_to_one_core();
    hq_queue *queue = new_queue(open_device("cpu"), 0);
    hq_event *event = new_event(HQ_EVENT_BUSY_WAIT);
    gate work = {0};
    OK(hq_queue_submit(queue, stand_at_gate, &work));
    OK(hq_event_record(event, queue));
    EVENTUALLY(work.entered);
    const bool permitted = set_policy(SCHED_FIFO, 1);
    const long slept = own_sleeps();
    work.open = true;
    const hq_status status = hq_event_sync(event, 200 * MILLISECOND);
    EXPECT(!permitted || status == HQ_OK || own_sleeps() > slept);
    EXPECT(!permitted || set_policy(SCHED_OTHER, 0));
    OK(hq_event_sync(event, HQ_FOREVER));
    hq_event_release(event);
    hq_queue_release(queue);
}

static void spin(void *arg) {
    spin_in_hall(arg);
}

TEST(submits_and_syncs_go_on_beside_busy_threads) {
    keep_to_one_core();
    hall busy = {0};
    uv_thread_t threads[3];
    for (size_t i = 0; i < COUNT(threads); i++)
        EXPECT(uv_thread_create(&threads[i], spin, &busy) == 0);
    hq_queue *queue = new_queue(open_device("cpu"), 0);
    atomic_int runs = 0;
    for (int i = 1; i <= 20; i++) {
        OK(hq_queue_submit(queue, count_up, &runs));
        OK(hq_queue_sync(queue, HQ_FOREVER));
        EXPECT(runs == i);
    }
    busy.open = true;
    for (size_t i = 0; i < COUNT(threads); i++)
        uv_thread_join(&threads[i]);
    hq_queue_release(queue);
}

TEST(an_idle_hq_wakes_no_thread) {
    hq_device *device = open_device("cpu");
    run_on_own_queues(device, 0, do_nothing, NULL, 4);
    run_on_own_queues(device, HQ_QUEUE_COMPUTE, do_nothing, NULL, 4);
    run_on_own_queues(device, HQ_QUEUE_IO, do_nothing, NULL, 4);
    OK(hq_device_sync(device, HQ_FOREVER));
    await_quiet();
}
