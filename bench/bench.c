#include "bench.h"

#include <malloc.h>
#include <string.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>
#include <uv.h>

enum { REPEATS = 9, MAX_VARIANTS = 4, WARM_UP_NS = 100000000 };

int bench_repeats = REPEATS;
long bench_divisor = 1;

void bench_fail(const char *file, int line, const char *what) {
    fprintf(stderr, "%s:%d: %s (%s)\n", file, line, what, hq_last_error());
    _Exit(EXIT_FAILURE);
}

void bench_start(int *argc, char **argv) {
    setvbuf(stdout, NULL, _IOLBF, 0);
    if (*argc > 1 && strcmp(argv[*argc - 1], "--quick") == 0) {
        argv[--*argc] = NULL;
        bench_repeats = 1;
        bench_divisor = 50;
    }
}

double now_ns(void) {
    return (double)uv_hrtime();
}

static int compare(const void *a, const void *b) {
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

double median(double *values, size_t count) {
    qsort(values, count, sizeof *values, compare);
    return values[count / 2];
}

void measure(bench_fn run, size_t variants, double *medians) {
    double samples[MAX_VARIANTS][REPEATS];
    for (int repeat = 0; repeat < bench_repeats; repeat++) {
        for (size_t variant = 0; variant < variants; variant++) {
            /* Each sample has a warm-up: malloc makes a run tidy up after the rival before it, and
             * a new thread can share its creator's core for tens of milliseconds. */
            const double warm = now_ns() + (repeat ? 0 : WARM_UP_NS / (double)bench_divisor);
            while (run(variant), now_ns() < warm)
                continue;
            samples[variant][repeat] = run(variant);
        }
    }
    for (size_t variant = 0; variant < variants; variant++)
        medians[variant] = median(samples[variant], (size_t)bench_repeats);
}

double in_own_process(const char *variable, const char *value, double (*run)(void)) {
    int ends[2];
    double result = 0;
    VERIFY(pipe(ends) == 0);
    const pid_t child = fork();
    if (child == 0) {
        setenv(variable, value, 1);
        result = run();
        _exit(write(ends[1], &result, sizeof result) != sizeof result);
    }
    close(ends[1]);
    VERIFY(read(ends[0], &result, sizeof result) == sizeof result &&
           waitpid(child, NULL, 0) == child);
    close(ends[0]);
    return result;
}

const char *verdict(bool met) {
    return bench_divisor > 1 ? "" : met ? "met" : "MISSED";
}

void print_heading(const char *title) {
    printf("\n%-52s %12s %14s\n", title, "hq", "target");
}

void print_at_most(const char *what, double value, const char *unit, double limit) {
    printf("%-52s %9.2f %-5s <= %-6g %s\n", what, value, unit, limit, verdict(value <= limit));
}

double percent_of_core(void (*wait)(void)) {
    const clock_t used = clock();
    const double started = now_ns();
    wait();
    return 100 * (double)(clock() - used) / CLOCKS_PER_SEC / ((now_ns() - started) / 1e9);
}

double heap_bytes(void) {
    const struct mallinfo2 heap = mallinfo2();
    return (double)(heap.uordblks + heap.hblkhd);
}

int thread_count(void) {
    uv_fs_t listing;
    const int count = uv_fs_scandir(NULL, &listing, "/proc/self/task", 0, NULL);
    uv_fs_req_cleanup(&listing);
    return count;
}

int empty_task(void *arg) {
    (void)arg;
    return 0;
}

int microsecond_task(void *arg) {
    (void)arg;
    for (const double end = now_ns() + 1000; now_ns() < end;)
        continue;
    return 0;
}

void create_all(hq_device *device, hq_queue **queues, long count) {
    for (long i = 0; i < count; i++)
        MUST(hq_queue_create(device, 0, &queues[i]));
}

void sync_and_release_all(hq_device *device, hq_queue *const *queues, long count) {
    MUST(hq_device_sync(device, HQ_FOREVER));
    for (long i = 0; i < count; i++)
        hq_queue_release(queues[i]);
}
