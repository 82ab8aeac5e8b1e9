#include "event/wire.h"

#include "base/lock_check.h"
#include "base/text.h"

#include <endian.h>
#include <errno.h>
#include <inttypes.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#define NAME_PREFIX "\0hq-event:" /* abstract, so no file is left behind */
#define MAGIC "HQEV"

enum { VERSION = 1, PREFIX_SIZE = sizeof NAME_PREFIX - 1, NAMING_TRIES = 8 };

/* Little-endian. A release may add bytes after the message and keep the version. */
typedef struct {
    char magic[sizeof MAGIC - 1];
    uint32_t version;
    uint32_t status;
    uint32_t code;
    uint32_t length;
    char message[HQI_MESSAGE_SIZE]; /* `length` bytes, with no NUL */
} packet;

enum { HEADER_SIZE = offsetof(packet, message) };

/* For the thread sanitizer, if a process imports its own export. It sees no order in the socket, so
 * an instrumented hq needs a real atomic too. */
static atomic_uint packets_sent;

/* Names are shared with other processes, which may have the same ID in another namespace. */
static bool give_name(int reader) {
    for (int tries = 0; tries < NAMING_TRIES; tries++) {
        struct sockaddr_un name = {.sun_family = AF_UNIX, .sun_path = NAME_PREFIX};
        const int length = snprintf(name.sun_path + PREFIX_SIZE, sizeof name.sun_path - PREFIX_SIZE,
                                    "%d:%d:%" PRIx64, (int)getpid(), reader, uv_hrtime());
        const size_t size = offsetof(struct sockaddr_un, sun_path) + PREFIX_SIZE + (size_t)length;
        if (bind(reader, (const struct sockaddr *)&name, (socklen_t)size) == 0)
            return true;
        if (errno != EADDRINUSE)
            break;
    }
    return false;
}

hq_status hqi_wire_open(hqi_wire *out) {
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) != 0)
        return HQI_ERROR(HQ_ERR_NO_MEMORY, "cannot open a descriptor for the export: %s",
                         strerror(errno));
    if (!give_name(ends[0])) {
        const hq_status status = errno == ENOMEM ? HQ_ERR_NO_MEMORY : HQ_ERR_UNSUPPORTED;
        hq_backend_fail(status, 0, "cannot name the export's socket: %s", strerror(errno));
        close(ends[0]);
        close(ends[1]);
        return status;
    }
    *out = (hqi_wire){.reader = ends[0], .writer = ends[1]};
    return HQ_OK;
}

void hqi_wire_send(int writer, const hqi_failure *failure) {
    packet sent = {.magic = MAGIC, .version = htole32(VERSION)};
    size_t length = 0;
    if (failure) {
        length = strnlen(failure->message, sizeof sent.message);
        sent.status = htole32((uint32_t)failure->status);
        sent.code = htole32((uint32_t)failure->code);
        sent.length = htole32((uint32_t)length);
        memcpy(sent.message, failure->message, length);
    }
    hqi_expect_no_lock("a write to an export");
    hqi_happens_before(&packets_sent);
    atomic_fetch_add(&packets_sent, 1);
    send(writer, &sent, HEADER_SIZE + length, MSG_DONTWAIT | MSG_NOSIGNAL);
}

static const char *kind_of_file(mode_t mode) {
    switch (mode & S_IFMT) {
    case S_IFREG:
        return "a regular file";
    case S_IFDIR:
        return "a directory";
    case S_IFCHR:
        return "a terminal or another device";
    case S_IFIFO:
        return "a pipe";
    case S_IFSOCK:
        return "an unrelated socket";
    default:
        return "another kind of file";
    }
}

static bool is_export(int fd) {
    struct sockaddr_un name = {0};
    socklen_t name_size = sizeof name;
    int type = 0;
    socklen_t type_size = sizeof type;
    return getsockname(fd, (struct sockaddr *)&name, &name_size) == 0 &&
           name.sun_family == AF_UNIX && memcmp(name.sun_path, NAME_PREFIX, PREFIX_SIZE) == 0 &&
           getsockopt(fd, SOL_SOCKET, SO_TYPE, &type, &type_size) == 0 && type == SOCK_SEQPACKET;
}

hq_status hqi_wire_check(int reader, int *exporter) {
    if (!is_export(reader)) {
        struct stat file = {0};
        if (reader < 0 || (fstat(reader, &file) != 0 && errno == EBADF))
            return HQI_ERROR(HQ_ERR_INVALID, "hq_event_import: descriptor %d is not open", reader);
        return HQI_ERROR(HQ_ERR_INVALID, "hq_event_import: descriptor %d is %s, not an export",
                         reader, kind_of_file(file.st_mode));
    }
    struct ucred peer = {0};
    socklen_t size = sizeof peer;
    getsockopt(reader, SOL_SOCKET, SO_PEERCRED, &peer, &size);
    *exporter = peer.pid;
    return HQ_OK;
}

/* The text ends up in logs and on terminals, so it gets no control characters or broken UTF-8. */
static void make_plain(char *text, size_t length) {
    text[length] = '\0';
    for (size_t at = 0; at < length;) {
        const unsigned char byte = (unsigned char)text[at];
        const size_t size = hqi_utf8_length(text + at);
        const bool control = (byte < ' ' && byte != '\n' && byte != '\t') || byte == 0x7F ||
                             (byte == 0xC2 && (unsigned char)text[at + 1] < 0xA0);
        if (size == 0 || control)
            text[at++] = '?';
        else
            at += size;
    }
}

static hqi_failure *malformed(int exporter, const char *fault) {
    return hqi_failure_create(HQ_ERR_INVALID, 0, "the export of process %d %s", exporter, fault);
}

/* `size` is the whole packet's, which may be more than was read. The rest of `got` is zeroes. */
static hqi_failure *decode(packet *got, size_t size, int exporter) {
    if (memcmp(got->magic, MAGIC, hqi_min(size, sizeof got->magic)) != 0)
        return malformed(exporter, "holds something other than a recording's result");
    if (size >= offsetof(packet, status) && le32toh(got->version) != VERSION)
        return hqi_failure_create(HQ_ERR_UNSUPPORTED, 0,
                                  "the export of process %d has version %" PRIu32
                                  " of the format, and this hq reads version %d",
                                  exporter, le32toh(got->version), VERSION);
    const size_t length = le32toh(got->length);
    if (size < HEADER_SIZE || size - HEADER_SIZE < length)
        return malformed(exporter, "is half-written");
    const int32_t status = (int32_t)le32toh(got->status);
    if (status > 0)
        return malformed(exporter, "has a status that no recording can end with");
    if (status == HQ_OK)
        return NULL;
    make_plain(got->message, hqi_min(length, sizeof got->message - 1));
    return hqi_failure_create((hq_status)status, (int32_t)le32toh(got->code), "%s", got->message);
}

static ssize_t peek(int reader, packet *got) {
    ssize_t size = 0;
    do /* a reset is reported once, and only says that somebody has written to the export */
        size = recv(reader, got, sizeof *got, MSG_PEEK | MSG_DONTWAIT | MSG_TRUNC);
    while (size < 0 && (errno == EINTR || errno == ECONNRESET));
    return size;
}

bool hqi_wire_peek(int reader, int exporter, hqi_failure **failure) {
    packet got = {0};
    ssize_t size = peek(reader, &got);
    if (size == 0) /* Linux looks for a packet and then for the end, and both may come in between */
        size = peek(reader, &got);
    if (size < 0 && errno == EAGAIN)
        return false;
    (void)atomic_load(&packets_sent);
    hqi_happens_after(&packets_sent);
    if (size < 0)
        *failure = hqi_failure_create(HQ_ERR_INVALID, 0, "cannot read the export of process %d: %s",
                                      exporter, strerror(errno));
    else if (size == 0)
        *failure = hqi_failure_create(HQ_ERR_CANCELLED, 0,
                                      "the exporter, process %d, ended before its recording did, "
                                      "or somebody has read from the descriptor",
                                      exporter);
    else
        *failure = decode(&got, (size_t)size, exporter);
    return true;
}
