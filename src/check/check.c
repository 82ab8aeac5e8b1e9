#include "check/check.h"

#include "base/list.h"
#include "base/process.h"
#include "base/settings.h"
#include "base/unreturned.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef struct {
    hqi_link link;
    char text[];
} report;

atomic_bool hqi_check_enabled;
hqi_lock hqi_check_lock;

static atomic_bool stopped;
static atomic_bool has_news;
static hqi_list reports; /* under the lock */

void hqi_check_start(void) {
    atomic_store(&hqi_check_enabled, hqi_settings()->check != HQI_CHECK_OFF);
}

void *hqi_check_realloc(void *old, size_t size) {
    void *memory = realloc(old, size);
    if (!memory && !atomic_exchange(&stopped, true))
        atomic_store(&has_news, true);
    return memory;
}

void hqi_check_report(const char *text) {
    const size_t size = strlen(text) + 1;
    report *kept = atomic_load(&stopped) ? NULL : hqi_check_malloc(sizeof *kept + size);
    if (!kept)
        return;
    memcpy(kept->text, text, size);
    hqi_list_append(&reports, &kept->link);
    atomic_store(&has_news, true);
}

static void end_report(void) {
    fflush(stderr);
    if (hqi_settings()->check == HQI_CHECK_ABORT)
        abort();
}

static report *take_report(void) {
    hqi_lock_take(&hqi_check_lock);
    hqi_link *link = hqi_list_pop(&reports);
    hqi_lock_give(&hqi_check_lock);
    return link ? HQI_OWNER(link, report, link) : NULL;
}

/* stderr's lock makes a thread whose report another is printing wait for that. So a report is out
 * before the work that it is about can be seen to have ended. */
void hqi_check_print(void) {
    static bool stop_announced; /* under stderr's lock */
    if (!atomic_load(&has_news))
        return;
    hqi_expect_no_lock("a report");
    flockfile(stderr);
    for (bool more = true; more;) {
        for (report *next; (next = take_report()); free(next)) {
            fputs(next->text, stderr);
            end_report();
        }
        hqi_lock_take(&hqi_check_lock);
        more = reports.first != NULL;
        atomic_store(&has_news, more);
        hqi_lock_give(&hqi_check_lock);
    }
    if (atomic_load(&stopped) && !stop_announced) {
        stop_announced = true;
        fputs("hq: HQ_CHECK has run out of host memory, and reports no more races\n", stderr);
    }
    funlockfile(stderr);
}

void hqi_check_print_failures(void) {
    if (!hqi_checking() || hqi_forked())
        return;
    hqi_check_print();
    if (hqi_unreturned_print(stderr))
        end_report();
}

/* After the program's own exit handlers and destructors, which may still collect a failure. */
__attribute__((destructor(102))) static void print_at_exit(void) {
    hqi_check_print_failures();
}
