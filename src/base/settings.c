#include "base/settings.h"

#include "base/text.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <uv.h>

static hqi_settings_values values;
static cpu_set_t chosen_cores; /* HQ_CPUS; empty if that is not set */

const char *hqi_environment(const char *variable) {
    const char *text = getenv(variable);
    return text && text[strspn(text, HQI_SPACES)] ? text : NULL;
}

/* Reads a decimal number in billionths. Unlike strtod, this does not depend on the locale. */
static bool parse_decimal(const char *text, uint64_t *billionths) {
    uint64_t whole = 0;
    uint64_t fraction = 0;
    text += strspn(text, HQI_SPACES);
    for (; hqi_is_digit(*text) && whole < HQI_SECOND; text++)
        whole = whole * 10 + (uint64_t)(*text - '0');
    if (*text == '.') {
        uint64_t unit = HQI_SECOND;
        for (text++; hqi_is_digit(*text) && unit > 1; text++) {
            unit /= 10;
            fraction += unit * (uint64_t)(*text - '0');
        }
    }
    *billionths = whole * HQI_SECOND + fraction;
    return !text[strspn(text, HQI_SPACES)] && *billionths > 0;
}

static void reject(const char *variable, const char *text, const char *wanted) {
    fprintf(stderr, "hq: ignoring %s=%s: expected %s\n", variable, hqi_quote(text).text, wanted);
}

/* Reads a core's number and the spaces around it. CPU_SETSIZE or more if there is none. */
static size_t parse_core(const char **text) {
    const char *at = *text + strspn(*text, HQI_SPACES);
    size_t core = hqi_is_digit(*at) ? 0 : CPU_SETSIZE;
    for (; hqi_is_digit(*at) && core < CPU_SETSIZE; at++)
        core = core * 10 + (size_t)(*at - '0');
    *text = at + strspn(at, HQI_SPACES);
    return core;
}

static bool parse_cores(const char *text, cpu_set_t *cores) {
    CPU_ZERO(cores);
    do {
        const size_t first = parse_core(&text);
        size_t last = first;
        if (*text == '-') {
            text++;
            last = parse_core(&text);
        }
        if (first > last || last >= CPU_SETSIZE || (*text && *text != ','))
            return false;
        for (size_t core = first; core <= last; core++)
            CPU_SET(core, cores);
    } while (*text++);
    return true;
}

/* 0 if the process may use none of them. libuv knows a container's quota, but counts only the
 * cores of the thread that asks, so this thread has those for a moment. */
static unsigned count_usable(const cpu_set_t *cores) {
    cpu_set_t own;
    if (sched_getaffinity(0, sizeof own, &own) != 0 || CPU_EQUAL(&own, cores))
        return uv_available_parallelism();
    if (sched_setaffinity(0, sizeof *cores, cores) != 0)
        return 0;
    const unsigned count = uv_available_parallelism();
    sched_setaffinity(0, sizeof own, &own);
    return count;
}

static void read_main_cores(cpu_set_t *cores) {
    CPU_ZERO(cores);
    sched_getaffinity(getpid(), sizeof *cores, cores);
}

static unsigned read_cores(void) {
    const char *text = hqi_environment("HQ_CPUS");
    cpu_set_t cores;
    unsigned count = 0;
    if (text && !parse_cores(text, &cores))
        reject("HQ_CPUS", text, "cores from 0 to 1023 and rising ranges, such as 0-3,8");
    else if (text && (count = count_usable(&cores)) == 0)
        reject("HQ_CPUS", text, "at least one core that this process may use");
    if (count > 0) {
        chosen_cores = cores;
        return count;
    }
    read_main_cores(&cores);
    count = count_usable(&cores);
    return count > 0 ? count : uv_available_parallelism();
}

static hqi_check_mode read_check_mode(void) {
    const char *text = hqi_environment("HQ_CHECK");
    if (!text || strcmp(text, "0") == 0)
        return HQI_CHECK_OFF;
    if (strcmp(text, "1") == 0)
        return HQI_CHECK_REPORT;
    if (strcmp(text, "abort") == 0)
        return HQI_CHECK_ABORT;
    reject("HQ_CHECK", text, "0, 1 or abort");
    return HQI_CHECK_OFF;
}

static void read_values(void) {
    uint64_t number = 0;
    values.check = read_check_mode();
    values.cores = read_cores();
    values.threads = (unsigned)hqi_min(values.cores, HQI_MAX_THREADS);

    const char *text = hqi_environment("HQ_THREADS");
    if (text && parse_decimal(text, &number) && !strchr(text, '.') &&
        number <= HQI_MAX_THREADS * HQI_SECOND)
        values.threads = (unsigned)(number / HQI_SECOND);
    else if (text)
        reject("HQ_THREADS", text, "a whole number from 1 to 1024");

    text = hqi_environment("HQ_HANG_SECONDS");
    if (text && parse_decimal(text, &number))
        values.hang_ns = number;
    else if (text)
        reject("HQ_HANG_SECONDS", text, "a number of seconds above 0, such as 30 or 0.5");
}

const hqi_settings_values *hqi_settings(void) {
    static uv_once_t once = UV_ONCE_INIT;
    uv_once(&once, read_values);
    return &values;
}

void hqi_settings_task_cores(cpu_set_t *cores) {
    hqi_settings();
    if (CPU_COUNT(&chosen_cores) > 0)
        *cores = chosen_cores;
    else
        read_main_cores(cores);
}
