/* Usage: DEVICE */
#include "descriptors.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/wait.h>

enum { RATIONED = 128 };

const char *device_name;
hq_event *event;

static int descriptors_at_start;
static struct rlimit usual_limit;
static int hoard[RATIONED];
static int hoarded;

int export_of(hq_event *exported) {
    int fd = -1;
    OK(hq_event_export(exported, &fd));
    return fd;
}

hq_event *import_of(int fd) {
    hq_event *imported = new_event(HQ_EVENT_BLOCKING_SYNC);
    OK(hq_event_import(imported, fd));
    return imported;
}

void ration_descriptors(int spare) {
    EXPECT(setrlimit(RLIMIT_NOFILE, &(struct rlimit){RATIONED, usual_limit.rlim_max}) == 0);
    for (int fd; (fd = open("/dev/null", O_RDONLY)) >= 0;)
        hoard[hoarded++] = fd;
    while (spare-- > 0)
        close(hoard[--hoarded]);
}

void end_rationing(void) {
    while (hoarded > 0)
        close(hoard[--hoarded]);
    EXPECT(setrlimit(RLIMIT_NOFILE, &usual_limit) == 0);
}

child child_start(void (*run)(int channel)) {
    int ends[2];
    EXPECT(socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0);
    const pid_t id = fork();
    EXPECT(id >= 0);
    close(ends[id == 0 ? 0 : 1]);
    if (id == 0) {
        run(ends[1]);
        _exit(EXIT_SUCCESS);
    }
    return (child){id, ends[0]};
}

static int reap(child self) {
    int status = 0;
    EXPECT(waitpid(self.id, &status, 0) == self.id);
    close(self.channel);
    return status;
}

void child_join(child self) {
    EXPECT(reap(self) == 0);
}

void child_kill(child self) {
    EXPECT(kill(self.id, SIGKILL) == 0);
    const int status = reap(self);
    EXPECT(WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL);
}

typedef struct {
    char byte;
    struct iovec data;
    struct msghdr header;
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(int))];
} envelope;

static struct cmsghdr *address(envelope *self) {
    *self = (envelope){.data = {&self->byte, 1},
                       .header = {.msg_iov = &self->data,
                                  .msg_iovlen = 1,
                                  .msg_control = self->control,
                                  .msg_controllen = sizeof self->control}};
    return (struct cmsghdr *)(void *)self->control;
}

void send_descriptor(int channel, int fd) {
    envelope sent;
    struct cmsghdr *rights = address(&sent);
    *rights = (struct cmsghdr){
        .cmsg_len = CMSG_LEN(sizeof fd), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS};
    memcpy(CMSG_DATA(rights), &fd, sizeof fd);
    EXPECT(sendmsg(channel, &sent.header, 0) == 1);
}

int receive_descriptor(int channel) {
    envelope got;
    const struct cmsghdr *rights = address(&got);
    int fd = -1;
    EXPECT(recvmsg(channel, &got.header, 0) == 1 && got.header.msg_controllen > 0);
    memcpy(&fd, CMSG_DATA(rights), sizeof fd);
    return fd;
}

void await_hang_up(int channel) {
    char byte = 0;
    EXPECT(read(channel, &byte, 1) == 0);
}

static void set_up(void) {
    signal(SIGPIPE, SIG_DFL);
    EXPECT(getrlimit(RLIMIT_NOFILE, &usual_limit) == 0);
    usual_limit.rlim_cur = usual_limit.rlim_max;
    end_rationing();
    descriptors_at_start = descriptors_in_process();
    event = new_event(HQ_EVENT_BLOCKING_SYNC);
}

static void tear_down(void) {
    hq_event_release(event);
    OK(hq_shutdown(HQ_FOREVER));
    EXPECT(descriptors_in_process() == descriptors_at_start);
}

int main(int argc, char **argv) {
    device_name = argc > 1 ? argv[1] : "cpu";
    uv_loop_t first; /* libuv keeps some descriptors from its first loop on */
    if (uv_loop_init(&first) != 0 || uv_loop_close(&first) != 0)
        return EXIT_FAILURE;
    return test_main("descriptors", set_up, tear_down);
}
