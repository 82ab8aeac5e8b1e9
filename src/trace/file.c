#include "trace/file.h"

#include "base/lock_check.h"
#include "trace/json.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <sys/stat.h>
#include <unistd.h>

typedef struct {
    int descriptor;
    pid_t process;
    off_t length;
    int error; /* the first, after which nothing more is written */
} output;

static bool refers_to(int descriptor, dev_t device, ino_t inode) {
    struct stat status;
    return fstat(descriptor, &status) == 0 && status.st_dev == device && status.st_ino == inode;
}

/* The number is above stderr's, or a program that has closed that would print into the trace. */
static int adopt(hqi_trace_file *file, int descriptor, FILE *shared) {
    struct stat status;
    if (fstat(descriptor, &status) != 0)
        return errno;
    *file = (hqi_trace_file){.descriptor = fcntl(descriptor, F_DUPFD_CLOEXEC, STDERR_FILENO + 1),
                             .rewritable = !shared && S_ISREG(status.st_mode),
                             .shared = shared,
                             .device = status.st_dev,
                             .inode = status.st_ino};
    return file->descriptor < 0 ? errno : 0;
}

int hqi_trace_file_open(hqi_trace_file *file, const char *name) {
    file->descriptor = -1;
    /* A duplicate shares the program's offset, so neither writes over the other. */
    struct stat status;
    if (stat(name, &status) == 0) {
        if (refers_to(STDOUT_FILENO, status.st_dev, status.st_ino))
            return adopt(file, STDOUT_FILENO, stdout);
        if (refers_to(STDERR_FILENO, status.st_dev, status.st_ino))
            return adopt(file, STDERR_FILENO, stderr);
    }
    const int opened = (int)TEMP_FAILURE_RETRY(
        open(name, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC | O_NOCTTY, 0666));
    if (opened < 0)
        return errno;
    const int error = adopt(file, opened, NULL);
    close(opened);
    return error;
}

/* The program may have closed the descriptor, and given its number to another file. */
static bool is_open(const hqi_trace_file *file) {
    return file->descriptor >= 0 && refers_to(file->descriptor, file->device, file->inode);
}

/* stdio alone would lose text to a signal, or to a stdout that libuv has made non-blocking. */
static ssize_t write_all(void *cookie, const char *bytes, size_t size) {
    output *out = cookie;
    /* A child forked during a flush inherits the stream, and its exit would empty the buffer. */
    if (getpid() != out->process)
        return 0;
    size_t done = 0;
    while (done < size && !out->error) {
        const ssize_t count = write(out->descriptor, bytes + done, size - done);
        if (count >= 0)
            done += (size_t)count;
        else if (errno == EAGAIN)
            poll(&(struct pollfd){.fd = out->descriptor, .events = POLLOUT}, 1, -1);
        else if (errno != EINTR)
            out->error = errno;
    }
    out->length += (off_t)done;
    return (ssize_t)done;
}

int hqi_trace_file_write(const hqi_trace_file *file, uint64_t origin_ns) {
    hqi_expect_no_lock("a file write");
    if (!is_open(file))
        return EBADF;
    /* What the program has printed comes first. An exit must not wait for a stream's holder. */
    if (file->shared && ftrylockfile(file->shared) == 0) {
        fflush(file->shared);
        funlockfile(file->shared);
    }
    if (file->rewritable && lseek(file->descriptor, 0, SEEK_SET) != 0)
        return errno;
    output out = {.descriptor = file->descriptor, .process = getpid()};
    FILE *stream = fopencookie(&out, "w", (cookie_io_functions_t){.write = write_all});
    if (!stream)
        return errno;
    if (!hqi_trace_write_json(stream, origin_ns))
        out.error = errno;
    fclose(stream);
    /* Cut last, so that a flush with nothing new never leaves the file incomplete. */
    if (!out.error && file->rewritable && ftruncate(file->descriptor, out.length) != 0)
        return errno;
    return out.error;
}

int hqi_trace_file_close(hqi_trace_file *file) {
    const int error = is_open(file) && close(file->descriptor) != 0 ? errno : 0;
    file->descriptor = -1;
    return error;
}
