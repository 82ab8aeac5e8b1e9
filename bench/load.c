/* The section `load`: how hq behaves when cores, workers or streams are contended. It calls nothing
 * newer than hq 1.0, so that one binary can compare two libraries. */
#include "load.h"
#include "stand_in.h"

#include <string.h>
#include <uv.h>

static const struct {
    const char *name;
    void (*run)(hq_device *device);
    bool on_stand_in;
} workloads[] = {
    {"sleepers", load_sleepers, false},
    {"backlog", load_backlog, false},
    {"crowded", load_crowded, false},
    {"fork-join", load_fork_join, false},
    {"late-sync", load_late_sync, true},
    {"late-callback", load_late_callback, true},
    {"waiters", load_waiters, true},
    {"chain", load_chain, true},
    {"shared-buffer", load_shared_buffer, true},
};

void print_figure(const char *what, double value, const char *unit) {
    printf("%-52s %9.2f %s\n", what, value, unit);
}

void print_outcome(const char *what, const char *outcome, const char *judgement) {
    printf("%-52s %9s %15s %s\n", what, outcome, "", judgement);
}

typedef struct {
    uv_sem_t called;
    double at_ns;
} arrival;

static void note_arrival(void *arg, hq_status status) {
    arrival *self = arg;
    self->at_ns = now_ns();
    MUST(status);
    uv_sem_post(&self->called);
}

double await_callback(hq_event *event) {
    arrival self = {.at_ns = 0};
    VERIFY(uv_sem_init(&self.called, 0) == 0);
    MUST(hq_event_on_complete(event, note_arrival, &self));
    uv_sem_wait(&self.called);
    uv_sem_destroy(&self.called);
    return self.at_ns;
}

bool is_load_workload(const char *name) {
    for (size_t i = 0; i < COUNT(workloads); i++)
        if (strcmp(name, workloads[i].name) == 0)
            return true;
    return false;
}

static void run_table(const char *title, hq_device *device, bool on_stand_in, const char *only) {
    bool headed = false;
    for (size_t i = 0; i < COUNT(workloads); i++) {
        if (workloads[i].on_stand_in != on_stand_in ||
            (only && strcmp(only, workloads[i].name) != 0))
            continue;
        if (!headed) {
            print_heading(title);
            if (on_stand_in)
                puts("(hq's own delay and CPU use; these are not figures for any device)");
        }
        headed = true;
        MUST(hq_shutdown(HQ_FOREVER)); /* or it would inherit the last workload's threads */
        workloads[i].run(device);
    }
}

void bench_load(const char *only) {
    hq_device *cpu = NULL;
    MUST(hq_device_open("cpu", &cpu));
    run_table("Under load", cpu, false, only);
    run_table("Under load, on a stand-in for a device", stand_in_open(), true, only);
}
