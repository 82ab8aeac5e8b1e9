/* A tiled Cholesky factorisation, A = L L', as a task graph. Each tile has a queue, which keeps the
 * steps that write it in order, and an event, which tells the steps that read it when it is final.
 */
#include "must.h"

#include <math.h>
#include <time.h>

enum { TILES = 12, SIDE = 64, ORDER = TILES * SIDE };

typedef struct {
    double at[SIDE][SIDE];
    hq_queue *queue;
    hq_event *final;
} tile;

static tile tiles[TILES][TILES]; /* the lower triangle holds A, and then L */

typedef struct {
    tile *out;
    const tile *in[2];
} step;

static double dot(const double *a, const double *b, int count) {
    double sum = 0;
    for (int i = 0; i < count; i++)
        sum += a[i] * b[i];
    return sum;
}

/* out -= in[0] in[1]' */
static int update(void *arg) {
    const step *s = arg;
    for (int i = 0; i < SIDE; i++)
        for (int j = 0; j < SIDE; j++)
            s->out->at[i][j] -= dot(s->in[0]->at[i], s->in[1]->at[j], SIDE);
    return 0;
}

/* Replaces a tile of the diagonal by its own factor. */
static int factor(void *arg) {
    double(*a)[SIDE] = ((step *)arg)->out->at;
    for (int i = 0; i < SIDE; i++) {
        for (int j = 0; j < i; j++)
            a[i][j] = (a[i][j] - dot(a[i], a[j], j)) / a[j][j];
        a[i][i] = sqrt(a[i][i] - dot(a[i], a[i], i));
    }
    return 0;
}

/* Solves x in[0]' = out, in place. */
static int solve(void *arg) {
    const step *s = arg;
    double(*x)[SIDE] = s->out->at;
    for (int i = 0; i < SIDE; i++)
        for (int j = 0; j < SIDE; j++)
            x[i][j] = (x[i][j] - dot(x[i], s->in[0]->at[j], j)) / s->in[0]->at[j][j];
    return 0;
}

/* The algorithm. `take` does each step, or has it done. */
static void cholesky(void (*take)(hq_task_fn kernel, step s)) {
    for (int k = 0; k < TILES; k++) {
        take(factor, (step){.out = &tiles[k][k]});
        for (int i = k + 1; i < TILES; i++)
            take(solve, (step){&tiles[i][k], {&tiles[k][k]}});
        for (int i = k + 1; i < TILES; i++)
            for (int j = k + 1; j <= i; j++)
                take(update, (step){&tiles[i][j], {&tiles[i][k], &tiles[j][k]}});
    }
}

static void run_now(hq_task_fn kernel, step s) {
    kernel(&s);
}

static void add_to_graph(hq_task_fn kernel, step s) {
    for (int i = 0; i < 2 && s.in[i]; i++)
        must(hq_queue_wait_event(s.out->queue, s.in[i]->final));
    const hq_task task = {.run = kernel, .arg = &s, .arg_size = sizeof s};
    must(hq_queue_submit_task(s.out->queue, &task));
    if (kernel != update)
        must(hq_event_record(s.out->final, s.out->queue));
}

/* Symmetric and positive definite. */
static double original(int row, int column) {
    return 1.0 / (1 + abs(row - column));
}

static double *element(int row, int column) {
    return &tiles[row / SIDE][column / SIDE].at[row % SIDE][column % SIDE];
}

static void fill(void) {
    for (int i = 0; i < ORDER; i++)
        for (int j = 0; j < ORDER; j++)
            *element(i, j) = original(i, j);
}

/* |A x - L L' x| / |A x|, where x is all ones. */
static double residual(void) {
    double halfway[ORDER] = {0};
    double error = 0;
    double norm = 0;
    for (int i = 0; i < ORDER; i++)
        for (int j = 0; j <= i; j++)
            halfway[j] += *element(i, j);
    for (int i = 0; i < ORDER; i++) {
        double wanted = 0;
        double got = 0;
        for (int j = 0; j < ORDER; j++) {
            wanted += original(i, j);
            got += j <= i ? *element(i, j) * halfway[j] : 0;
        }
        error = hypot(error, wanted - got);
        norm = hypot(norm, wanted);
    }
    return error / norm;
}

static double now_ms(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec * 1e3 + (double)now.tv_nsec / 1e6;
}

int main(void) {
    hq_device *cpu = NULL;
    must(hq_device_open("cpu", &cpu));
    for (int i = 0; i < TILES; i++) {
        for (int j = 0; j <= i; j++) {
            must(hq_queue_create(cpu, HQ_QUEUE_COMPUTE, &tiles[i][j].queue));
            must(hq_event_create(cpu, HQ_EVENT_BLOCKING_SYNC, &tiles[i][j].final));
        }
    }

    fill();
    double start_ms = now_ms();
    cholesky(run_now);
    const double in_order_ms = now_ms() - start_ms;

    /* The first tile starts last, so that a missing wait cannot give the right result by luck. */
    fill();
    start_ms = now_ms();
    hq_promise *go = NULL;
    must(hq_event_promise(tiles[0][0].final, &go));
    must(hq_queue_wait_event(tiles[0][0].queue, tiles[0][0].final));
    cholesky(add_to_graph);
    hq_promise_complete(go, 0);
    must(hq_device_sync(cpu, HQ_FOREVER));
    const double graph_ms = now_ms() - start_ms;

    const double error = residual();
    const bool right = error < 1e-12;
    printf("order %d, residual %.1e: %s\n", ORDER, error, right ? "right" : "WRONG");
    printf("in order    %7.2f ms\n", in_order_ms);
    printf("as a graph  %7.2f ms, %.2f times as fast with %u workers\n", graph_ms,
           in_order_ms / graph_ms, hq_worker_count());

    for (int i = 0; i < TILES; i++) {
        for (int j = 0; j <= i; j++) {
            hq_event_release(tiles[i][j].final);
            hq_queue_release(tiles[i][j].queue);
        }
    }
    must(hq_shutdown(HQ_FOREVER));
    return right ? EXIT_SUCCESS : EXIT_FAILURE;
}
