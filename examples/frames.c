/* A producer process draws frames in shared memory, and a consumer process waits for them in epoll.
 *
 * The producer announces each frame as soon as its drawing is queued: a slot, and an exported event
 * that says when the slot is full. The consumer sends the slot back once it has read it. */
#include "must.h"

#include <hq/loop.h>

#include <string.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

enum { FRAMES = 200, SLOTS = 4, PIXELS = 640 * 480 };

typedef struct {
    uint32_t number;
    uint32_t pixels[PIXELS];
} frame;

static frame *slots; /* shared */
static int channel;  /* this process's end of a socket */
static bool shown[FRAMES];
static int shown_count;

static void check(bool ok, const char *what) {
    if (!ok) {
        fprintf(stderr, "frames: cannot %s\n", what);
        exit(EXIT_FAILURE);
    }
}

/* Sends or receives a slot and a descriptor. False once the other side has gone. */
static bool pass(bool sending, uint8_t *slot, int *fd) {
    union {
        char room[CMSG_SPACE(sizeof *fd)];
        struct cmsghdr header;
    } rights = {.header = {.cmsg_len = CMSG_LEN(sizeof *fd),
                           .cmsg_level = SOL_SOCKET,
                           .cmsg_type = SCM_RIGHTS}};
    struct msghdr message = {.msg_iov = &(struct iovec){slot, 1},
                             .msg_iovlen = 1,
                             .msg_control = &rights,
                             .msg_controllen = sizeof rights};
    memcpy(CMSG_DATA(&rights.header), fd, sizeof *fd);
    const ssize_t size = sending ? sendmsg(channel, &message, 0) : recvmsg(channel, &message, 0);
    memcpy(fd, CMSG_DATA(&rights.header), sizeof *fd);
    return size == 1;
}

typedef struct {
    frame *picture;
    uint32_t number;
} order;

static int draw(void *arg) {
    const order *wanted = arg;
    frame *picture = wanted->picture;
    picture->number = wanted->number;
    for (uint32_t i = 0; i < PIXELS; i++)
        picture->pixels[i] = picture->number ^ i;
    return 0;
}

static void produce(hq_event *drawn) {
    hq_device *cpu = NULL;
    must(hq_device_open("cpu", &cpu));
    hq_queue *queue = named_queue(cpu, 0, "draw");
    uint8_t slot = 0;
    for (uint32_t number = 0; number < FRAMES; number++) {
        slot = (uint8_t)number;
        check(number < SLOTS || read(channel, &slot, 1) == 1, "get a slot back");
        order wanted = {&slots[slot], number};
        int fd = -1;
        must(hq_queue_submit_task(
            queue, &(hq_task){.run = draw, .arg = &wanted, .arg_size = sizeof wanted}));
        must(hq_event_record(drawn, queue));
        must(hq_event_export(drawn, &fd));
        check(pass(true, &slot, &fd), "announce a frame");
        close(fd);
    }
    while (read(channel, &slot, 1) == 1) /* to leave now would cancel the last frames */
        continue;
    hq_queue_release(queue);
}

/* Gets HQ_ERR_CANCELLED if the producer dies over the frame. */
static void show(void *arg, hq_status status) {
    const frame *picture = arg;
    must(status);
    for (uint32_t i = 0; i < PIXELS; i++)
        check(picture->pixels[i] == (picture->number ^ i), "show a torn frame");
    check(!shown[picture->number], "show a frame twice");
    shown[picture->number] = true;
    shown_count++;
    check(write(channel, &(uint8_t){(uint8_t)(picture - slots)}, 1) == 1, "give a slot back");
}

static void consume(hq_event *drawn) {
    hq_loop *loop = NULL;
    must(hq_loop_create(&loop));
    const int epoll = epoll_create1(0);
    const int watched[] = {channel, hq_loop_fd(loop)};
    for (int i = 0; i < 2; i++) {
        struct epoll_event interest = {EPOLLIN, {.fd = watched[i]}};
        check(epoll_ctl(epoll, EPOLL_CTL_ADD, watched[i], &interest) == 0, "watch a descriptor");
    }
    while (shown_count < FRAMES) {
        struct epoll_event ready;
        if (epoll_wait(epoll, &ready, 1, -1) != 1)
            continue;
        if (ready.data.fd != channel) {
            must(hq_loop_dispatch(loop));
            continue;
        }
        uint8_t slot = 0;
        int fd = -1;
        check(pass(false, &slot, &fd), "hear from the producer");
        must(hq_event_import(drawn, fd));
        close(fd);
        must(hq_loop_on_complete(loop, drawn, show, &slots[slot]));
    }
    close(epoll);
    hq_loop_detach(loop);
}

int main(void) {
    int ends[2];
    slots = mmap(NULL, SLOTS * sizeof *slots, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS,
                 -1, 0);
    check(slots != MAP_FAILED && socketpair(AF_UNIX, SOCK_SEQPACKET, 0, ends) == 0, "set up");
    const pid_t producer = fork(); /* before hq has threads, so that both sides can use it */
    check(producer >= 0, "fork");
    channel = ends[producer == 0];
    close(ends[producer != 0]);

    hq_event *drawn = NULL;
    must(hq_event_create(NULL, HQ_EVENT_BLOCKING_SYNC, &drawn));
    (producer == 0 ? produce : consume)(drawn);
    hq_event_release(drawn);
    must(hq_shutdown(HQ_FOREVER));
    close(channel);
    if (producer != 0) {
        int status = 0;
        check(waitpid(producer, &status, 0) == producer && status == 0, "see the producer succeed");
        printf("%d frames arrived whole\n", shown_count);
    }
    return EXIT_SUCCESS;
}
