/* Random programs under HQ_CHECK, which has to report exactly the pairs that the contract leaves
 * unordered. The model is a graph of the program, closed once that has ended. */
#include "game.h"
#include "graph.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { STEPS = 60, LIVE_QUEUES = 4, MAX_QUEUES = 8, EVENTS = 4, MAX_PROMISES = 3, MAX_USES = 2 };
enum { BUFFERS = 4, ORDERED_BUFFERS = 1, SIZE = 16, MAX_WORKS = 3 * STEPS };

typedef struct {
    hq_queue *handle; /* NULL once released */
    hq_device *device;
    bool blocking;
    node tail;
} queue;

typedef struct {
    hq_event *handle;
    node recording;
} event;

typedef struct {
    hq_promise *handle;
    node end;
} promise;

typedef struct {
    hq_buffer *handle;
    node writer, users; /* if it is ordered */
} buffer;

typedef struct {
    node start;
    hq_use uses[MAX_USES];
    size_t use_count; /* 0 if it is skipped */
} work;

/* A task that calls hq. It does so only while the giving thread waits for it, so the model knows
 * when. */
typedef struct {
    bool pending;
    node start, end;
    event synced;
    promise owed;
} agent;

static struct {
    /* Whether a released queue still gets a device-wide wait is up to timing. */
    graph sure, possible;
    node nodes;
    node seen; /* by any thread */
    queue queues[MAX_QUEUES];
    size_t queue_count;
    queue *live[LIVE_QUEUES];
    event events[EVENTS];
    promise promises[MAX_PROMISES];
    buffer buffers[BUFFERS];
    work works[MAX_WORKS];
    size_t work_count;
    agent agent;
    bool reported[MAX_WORKS][MAX_WORKS];
} world;

static uv_sem_t go, done;
static FILE *reports;
static uint64_t races, ordered_conflicts;

static void follow(node later, node earlier) {
    graph_add(&world.sure, later, earlier);
    graph_add(&world.possible, later, earlier);
}

static node after(node a, node b) {
    EXPECT(world.nodes < MAX_NODES);
    follow(world.nodes, a);
    follow(world.nodes, b);
    return world.nodes++;
}

static void see(node recording) {
    world.seen = after(world.seen, recording);
}

static void complete(promise *p, node completer) {
    if (!p->handle)
        return;
    follow(p->end, completer);
    follow(p->end, world.seen);
    hq_promise_complete(p->handle, 0);
    p->handle = NULL;
}

/* Comes before anything that blocks. */
static void let_all_run(void) {
    for (size_t i = 0; i < MAX_PROMISES; i++)
        complete(&world.promises[i], 0);
    if (world.agent.pending) {
        world.agent.pending = false;
        uv_sem_post(&go);
        uv_sem_wait(&done);
    }
}

/* --- Work --- */

static int succeed(void *arg) {
    (void)arg;
    return 0;
}

static int fail(void *arg) {
    (void)arg;
    return 1;
}

static int launch(void *stream, void *arg) {
    (void)stream;
    return succeed(arg);
}

static int run_range(void *arg, size_t begin, size_t end) {
    (void)arg;
    return begin >= end;
}

static void order_by_buffer(node start, const hq_use *use) {
    for (const buffer *b = world.buffers; b < world.buffers + ORDERED_BUFFERS; b++) {
        if (b->handle == use->buffer)
            follow(start, use->access & HQ_WRITE ? b->users : b->writer);
    }
}

static void note_user(node end, const hq_use *use) {
    for (buffer *b = world.buffers; b < world.buffers + ORDERED_BUFFERS; b++) {
        if (b->handle == use->buffer) {
            b->users = after(b->users, end);
            b->writer = use->access & HQ_WRITE ? end : b->writer;
        }
    }
}

/* Its end, which is the queue's new tail, is a node apart: a task may sync in between. */
static work *give(queue *q, hq_work given, node giver, size_t first_buffer) {
    EXPECT(world.work_count < MAX_WORKS);
    char name[48];
    snprintf(name, sizeof name, "w%zu of %" PRIu64, world.work_count, game.seed);
    work *w = &world.works[world.work_count++];
    *w = (work){.start = after(q->tail, world.seen), .use_count = 1 + below(MAX_USES)};
    follow(w->start, giver);
    q->tail = after(w->start, 0);
    for (size_t i = 0; i < w->use_count; i++) {
        const size_t offset = below(SIZE);
        w->uses[i] = (hq_use){world.buffers[first_buffer + below(BUFFERS - first_buffer)].handle,
                              below(2) ? HQ_READ : 1 + below(HQ_READ | HQ_WRITE), offset,
                              below(4) ? 1 + below(SIZE - offset) : 0};
        order_by_buffer(w->start, &w->uses[i]);
    }
    for (size_t i = 0; i < w->use_count; i++)
        note_user(q->tail, &w->uses[i]);
    given.size = sizeof given;
    given.name = name;
    given.uses = w->uses;
    given.use_count = w->use_count;
    OK(hq_queue_enqueue(q->handle, &given));
    return w;
}

static void give_any(queue *q, node giver) {
    static const hq_work forms[] = {
        {.task = succeed}, {.launch = launch}, {.range = run_range, .count = 4}};
    if (q->blocking)
        let_all_run();
    give(q, forms[below(3)], giver, 0);
    if (q->blocking)
        see(q->tail);
}

/* No ordered buffer or recording carries this failure to another queue. */
static void fail_skip_and_recover(queue *q) {
    give(q, (hq_work){.task = fail}, 0, ORDERED_BUFFERS);
    give(q, (hq_work){.task = succeed}, 0, ORDERED_BUFFERS)->use_count = 0;
    OK(hq_queue_recover(q->handle));
}

/* --- Order --- */

static void renew(event *e, node recording) {
    hq_event_release(e->handle);
    e->recording = recording;
    OK(hq_event_create(NULL, HQ_EVENT_BLOCKING_SYNC, &e->handle));
}

static void record(event *e, const queue *q) {
    renew(e, q->tail);
    OK(hq_event_record(e->handle, q->handle));
}

static void make_promise(event *e, promise *p) {
    complete(p, 0);
    p->end = after(0, 0);
    renew(e, p->end);
    OK(hq_event_promise(e->handle, &p->handle));
}

static void join(event *e) {
    const event *a = &world.events[below(EVENTS)];
    const event *b = &world.events[below(EVENTS)];
    OK(hq_event_join(e->handle, (hq_event *[]){a->handle, b->handle}, 2));
    e->recording = after(a->recording, b->recording);
}

static node tail_of_device(const hq_device *device) {
    const node all = after(0, 0);
    for (const queue *q = world.queues; q < world.queues + world.queue_count; q++) {
        if (q->device == device)
            follow(all, q->tail);
    }
    return all;
}

static void hold_device(const hq_device *device, node awaited) {
    for (queue *q = world.queues; q < world.queues + world.queue_count; q++) {
        if (q->device != device)
            continue;
        q->tail = after(q->tail, q->handle ? awaited : 0);
        graph_add(&world.possible, q->tail, awaited);
    }
}

static void order_device(hq_device *device, event *e) {
    const unsigned way = below(3);
    if (way == 0) {
        OK(hq_device_barrier(device));
        hold_device(device, tail_of_device(device));
    } else if (way == 1) {
        OK(hq_device_wait_event(device, e->handle));
        hold_device(device, e->recording);
    } else {
        renew(e, tail_of_device(device));
        OK(hq_event_record_device(e->handle, device));
    }
}

static void called_back(void *unused, hq_status status) {
    (void)unused;
    OK(status);
    uv_sem_post(&done);
}

static void sync_somehow(const queue *q, const event *e) {
    const buffer *b = &world.buffers[below(ORDERED_BUFFERS)];
    const unsigned way = below(6);
    let_all_run();
    if (way == 0) {
        OK(hq_queue_sync(q->handle, PATIENCE));
        see(q->tail);
    } else if (way == 1) {
        OK(hq_device_sync(q->device, PATIENCE));
        see(tail_of_device(q->device));
    } else if (way == 2) {
        OK(hq_event_sync(e->handle, PATIENCE));
        see(e->recording);
    } else if (way == 3) {
        OK(hq_event_on_complete(e->handle, called_back, NULL));
        uv_sem_wait(&done);
        see(e->recording);
    } else {
        OK(hq_buffer_sync(b->handle, way == 4 ? HQ_READ : HQ_WRITE, PATIENCE));
        see(way == 4 ? b->writer : b->users);
    }
}

static void note_query(hq_status status, node recording) {
    EXPECT(status == HQ_OK || status == HQ_NOT_READY);
    if (status == HQ_OK)
        see(recording);
}

static int act(void *unused) {
    (void)unused;
    uv_sem_wait(&go);
    agent *self = &world.agent;
    queue *q = world.live[below(LIVE_QUEUES)];
    if (below(2)) {
        OK(hq_event_sync(self->synced.handle, PATIENCE));
        see(self->synced.recording);
        follow(self->end, self->synced.recording);
    }
    if (!q->blocking)
        give_any(q, self->start);
    complete(&self->owed, self->start);
    uv_sem_post(&done);
    return 0;
}

static void send_agent(queue *q, event *e) {
    agent *self = &world.agent;
    record(&self->synced, world.live[below(LIVE_QUEUES)]);
    self->start = give(q, (hq_work){.task = act}, 0, 0)->start;
    self->end = q->tail;
    self->pending = true;
    make_promise(e, &self->owed);
}

/* --- A program --- */

static queue *make_queue(void) {
    queue *q = &world.queues[world.queue_count++];
    *q = (queue){.device = any_device(), .blocking = below(12) == 0};
    OK(hq_queue_create(q->device, (below(2) ? HQ_QUEUE_IO : 0U) | q->blocking, &q->handle));
    return q;
}

static void take_step(size_t thread) {
    (void)thread;
    queue **slot = &world.live[below(LIVE_QUEUES)];
    queue *q = *slot;
    event *e = &world.events[below(EVENTS)];
    const unsigned roll = below(100);
    if (roll < 38) {
        give_any(q, 0);
    } else if (roll < 52) {
        record(e, q);
    } else if (roll < 70) {
        OK(hq_queue_wait_event(q->handle, e->handle));
        q->tail = after(q->tail, e->recording);
    } else if (roll < 74) {
        join(e);
    } else if (roll < 79) {
        order_device(q->device, e);
    } else if (roll < 83) {
        make_promise(e, &world.promises[below(MAX_PROMISES)]);
    } else if (roll < 85) {
        complete(&world.promises[below(MAX_PROMISES)], 0);
    } else if (roll < 89) {
        sync_somehow(q, e);
    } else if (roll < 91) {
        note_query(hq_event_query(e->handle), e->recording);
    } else if (roll < 92) {
        note_query(hq_queue_query(q->handle), q->tail);
    } else if (roll < 96 && !q->blocking && !world.agent.pending) {
        send_agent(q, e);
    } else if (roll < 98 && !q->blocking) {
        fail_skip_and_recover(q);
    } else if (world.queue_count < MAX_QUEUES) {
        hq_queue_release(q->handle);
        q->handle = NULL;
        *slot = make_queue();
    }
}

static void begin_program(void) {
    memset(&world, 0, sizeof world);
    world.nodes = 1;
    for (size_t i = 0; i < LIVE_QUEUES; i++)
        world.live[i] = make_queue();
    for (size_t i = 0; i < EVENTS; i++)
        renew(&world.events[i], 0);
    for (size_t i = 0; i < BUFFERS; i++)
        OK(hq_buffer_create(any_device(), SIZE,
                            below(2) | (i < ORDERED_BUFFERS ? HQ_BUFFER_ORDERED : 0U),
                            &world.buffers[i].handle));
}

/* --- The verdict --- */

static size_t end_of(const hq_use *use) {
    return use->size ? use->offset + use->size : SIZE;
}

static bool conflict(const work *a, const work *b) {
    for (const hq_use *x = a->uses; x < a->uses + a->use_count; x++) {
        for (const hq_use *y = b->uses; y < b->uses + b->use_count; y++) {
            if (x->buffer == y->buffer && ((x->access | y->access) & HQ_WRITE) &&
                x->offset < end_of(y) && y->offset < end_of(x))
                return true;
        }
    }
    return false;
}

static size_t next_name(char **text) {
    *text = strstr(*text, "\"w");
    EXPECT(*text);
    const size_t index = strtoul(*text + 2, text, 10);
    EXPECT(index < world.work_count && strtoull(*text + strlen(" of "), text, 10) == game.seed);
    return index;
}

static void read_reports(void) {
    char line[1024];
    for (clearerr(reports); fgets(line, sizeof line, reports);) {
        if (strncmp(line, "hq: race", strlen("hq: race")) != 0)
            continue;
        char *rest = line;
        const size_t a = next_name(&rest);
        const size_t b = next_name(&rest);
        EXPECT(a != b && !world.reported[a][b]);
        world.reported[a][b] = world.reported[b][a] = true;
    }
}

static void judge(size_t i, size_t j) {
    const work *a = &world.works[i];
    const work *b = &world.works[j];
    const bool reported = world.reported[i][j];
    const bool wrong = reported
                           ? !conflict(a, b) || graph_orders(&world.sure, a->start, b->start)
                           : conflict(a, b) && !graph_orders(&world.possible, a->start, b->start);
    if (wrong)
        printf("w%zu and w%zu: %s\n", i, j, reported ? "a false report" : "a missed race");
    EXPECT(!wrong);
    races += reported;
    ordered_conflicts += !reported && conflict(a, b);
}

static void end_program(void) {
    let_all_run();
    for (size_t i = 0; i < world.queue_count; i++)
        hq_queue_release(world.queues[i].handle);
    drain_devices();
    for (size_t i = 0; i < EVENTS; i++)
        hq_event_release(world.events[i].handle);
    hq_event_release(world.agent.synced.handle);
    graph_close(&world.sure, world.nodes);
    graph_close(&world.possible, world.nodes);
    read_reports();
    for (size_t j = 0; j < world.work_count; j++) {
        for (size_t i = 0; i < j; i++)
            judge(i, j);
    }
    for (size_t i = 0; i < BUFFERS; i++)
        hq_buffer_release(world.buffers[i].handle);
}

/* Reads through a description of its own, so that it does not move the writers' position. */
static void divert_stderr(void) {
    char path[] = P_tmpdir "/hq-reports-XXXXXX";
    const int file = mkstemp(path);
    EXPECT(file >= 0 && dup2(file, STDERR_FILENO) >= 0);
    reports = fopen(path, "r");
    EXPECT(reports && unlink(path) == 0 && close(file) == 0);
}

int main(int argc, char **argv) {
    EXPECT(setenv("HQ_CHECK", "1", 1) == 0);
    EXPECT(uv_sem_init(&go, 0) == 0 && uv_sem_init(&done, 0) == 0);
    if (argc > 3) /* or the usage would be lost */
        divert_stderr();
    const int status = play(argc, argv, &(rules){STEPS, begin_program, take_step, end_program});
    printf("%" PRIu64 " races, %" PRIu64 " conflicts in order\n", races, ordered_conflicts);
    return status;
}
