/* The environment, read once. */
#pragma once

#include "base/util.h"

#include <sched.h>

enum { HQI_MAX_THREADS = 1024 };

typedef enum hqi_check_mode { HQI_CHECK_OFF, HQI_CHECK_REPORT, HQI_CHECK_ABORT } hqi_check_mode;

typedef struct hqi_settings_values {
    unsigned cores;       /* that tasks can use */
    unsigned threads;     /* HQ_THREADS */
    uint64_t hang_ns;     /* HQ_HANG_SECONDS; 0 if off */
    hqi_check_mode check; /* HQ_CHECK */
} hqi_settings_values;

const hqi_settings_values *hqi_settings(void);

/* The cores for tasks: those of HQ_CPUS, or else those that the main thread has now. */
void hqi_settings_task_cores(cpu_set_t *cores);

/* NULL if the variable is unset or blank. */
const char *hqi_environment(const char *variable);
