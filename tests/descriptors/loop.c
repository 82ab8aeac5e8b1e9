/* What only a loop on a descriptor does. tests/loop has what it shares with libuv. */
#include "descriptors.h"

#include <hq/uv.h>

#include <fcntl.h>
#include <sys/epoll.h>

static hq_loop *loop;

static int create_loop(void) {
    OK(hq_loop_create(&loop));
    return hq_loop_fd(loop);
}

static void register_outcome(void *seen) {
    OK(hq_loop_on_complete(loop, event, note_outcome, seen));
}

TEST(a_loop_is_readable_only_while_a_callback_is_due) {
    const int fd = create_loop();
    EXPECT(fcntl(fd, F_GETFD) == FD_CLOEXEC);
    OK(hq_loop_dispatch(loop));
    outcome seen = {0};
    hq_promise *promise = promise_on(event);
    register_outcome(&seen);
    run_threads(1, register_outcome, &seen);
    EXPECT(!is_readable(fd));
    OK(hq_loop_dispatch(loop));
    hq_promise_complete(promise, 0);
    EXPECT(is_readable(fd) && seen.calls == 0);
    while (seen.calls < 2) {
        EXPECT(is_readable(fd));
        OK(hq_loop_dispatch(loop));
    }
    EXPECT(!is_readable(fd));
    hq_loop_detach(loop);
}

TEST(a_loop_is_readable_only_once_a_task_has_its_turn) {
    const int fd = create_loop();
    hq_queue *queue = new_queue(open_device(device_name), 0);
    hq_promise *promise = hold_back(queue);
    atomic_int runs = 0;
    OK(hq_loop_submit(loop, queue, &(hq_task){count_up, &runs}));
    EXPECT(!is_readable(fd));
    hq_promise_complete(promise, 0);
    await_readable(fd);
    OK(hq_loop_dispatch(loop));
    EXPECT(runs == 1 && !is_readable(fd));
    hq_loop_detach(loop);
    hq_queue_release(queue);
}

static void call_again(void *go_on, hq_status status) {
    OK(status);
    if (*(bool *)go_on)
        OK(hq_loop_on_complete(loop, event, call_again, go_on));
}

TEST_EACH(work_that_a_batch_leaves_wakes_epoll_again, 2) {
    const int epoll = epoll_create1(0);
    struct epoll_event ready = {.events = EPOLLIN | (variant ? EPOLLET : 0)};
    EXPECT(epoll_ctl(epoll, EPOLL_CTL_ADD, create_loop(), &ready) == 0);
    bool go_on = true;
    call_again(&go_on, HQ_OK);
    for (int batches_left = 5; batches_left-- > 0;) {
        go_on = batches_left > 0;
        EXPECT(epoll_wait(epoll, &ready, 1, 0) == 1);
        OK(hq_loop_dispatch(loop));
    }
    EXPECT(epoll_wait(epoll, &ready, 1, 0) == 0);
    hq_loop_detach(loop);
    close(epoll);
}

enum { SENDERS = 3, EACH = 3000 };
static atomic_int senders;
static char tickets[SENDERS][EACH];
static int taken[SENDERS];

static void take_ticket(void *ticket, hq_status status) {
    OK(status);
    const ptrdiff_t number = (char *)ticket - (char *)tickets;
    EXPECT(number % EACH == taken[number / EACH]++);
}

static void send_tickets(void *device) {
    char *own = tickets[senders++];
    hq_queue *queue = new_queue(device, 0);
    for (int i = 0; i < EACH; i++) {
        OK(hq_queue_submit(queue, do_nothing, NULL));
        hq_event *done = recorded_on(queue);
        OK(hq_loop_on_complete(loop, done, take_ticket, &own[i]));
        if (i % 3 == 0) /* lets the loop fall asleep */
            OK(hq_event_sync(done, HQ_FOREVER));
        hq_event_release(done);
    }
    hq_queue_release(queue);
}

TEST(edges_from_many_threads_lose_no_callback_and_keep_the_order) {
    const int epoll = epoll_create1(0);
    struct epoll_event ready = {.events = EPOLLIN | EPOLLET};
    EXPECT(epoll_ctl(epoll, EPOLL_CTL_ADD, create_loop(), &ready) == 0);
    uv_thread_t threads[SENDERS];
    for (size_t i = 0; i < SENDERS; i++)
        EXPECT(uv_thread_create(&threads[i], send_tickets, open_device(device_name)) == 0);
    for (size_t i = 0; i < SENDERS; i++) {
        while (taken[i] < EACH) {
            EXPECT(epoll_wait(epoll, &ready, 1, -1) == 1);
            OK(hq_loop_dispatch(loop));
        }
    }
    for (size_t i = 0; i < SENDERS; i++)
        uv_thread_join(&threads[i]);
    hq_loop_detach(loop);
    close(epoll);
}

static void dispatch_elsewhere(void *unused) {
    (void)unused;
    FAILS(hq_loop_dispatch(loop), HQ_ERR_STATE, "only the thread that created the loop");
}

static void dispatch_inside(void *calls, hq_status status) {
    FAILS(hq_loop_dispatch(loop), status == HQ_OK ? HQ_ERR_STATE : HQ_ERR_CANCELLED,
          status == HQ_OK ? "nested" : "detached");
    count_up(calls);
}

TEST(a_refused_dispatch_names_its_cause_and_takes_no_wake_up) {
    const int fd = create_loop();
    atomic_int calls = 0;
    OK(hq_loop_on_complete(loop, event, dispatch_inside, &calls));
    run_threads(1, dispatch_elsewhere, NULL);
    EXPECT(is_readable(fd) && calls == 0);
    OK(hq_loop_dispatch(loop));
    OK(hq_loop_on_complete(loop, event, dispatch_inside, &calls));
    hq_loop_detach(loop);
    EXPECT(calls == 2);
}

static void dispatch_in_child(int channel) {
    (void)channel;
    FAILS(hq_loop_dispatch(loop), HQ_ERR_STATE, "fork");
}

TEST(a_child_cannot_dispatch_its_parents_loop) {
    create_loop();
    child_join(child_start(dispatch_in_child));
    hq_loop_detach(loop);
}

TEST(null_and_a_libuv_attachment_have_no_descriptor) {
    FAILS(hq_loop_create(NULL), HQ_ERR_INVALID, "out is NULL");
    FAILS(hq_loop_dispatch(NULL), HQ_ERR_INVALID, "loop is NULL");
    EXPECT(hq_loop_fd(NULL) == -1 && strstr(hq_last_error(), "hq_loop_fd: loop is NULL"));
    uv_loop_t uv;
    EXPECT(uv_loop_init(&uv) == 0);
    OK(hq_loop_attach(&uv, &loop));
    EXPECT(hq_loop_fd(loop) == -1 && strstr(hq_last_error(), "libuv"));
    FAILS(hq_loop_dispatch(loop), HQ_ERR_STATE, "hq_loop_dispatch: the loop is attached to libuv");
    hq_loop_detach(loop);
    EXPECT(uv_run(&uv, UV_RUN_DEFAULT) == 0 && uv_loop_close(&uv) == 0);
}

TEST(a_loop_without_a_descriptor_is_refused) {
    ration_descriptors(0);
    const hq_status status = hq_loop_create(&loop);
    end_rationing();
    FAILS(status, HQ_ERR_NO_MEMORY, "Too many open files");
    EXPECT(!loop);
}
