#include "diagnostics/skips.h"

#include "base/lock.h"

#include <string.h>

enum { REMEMBERED = 8 };

typedef struct {
    hqi_label queue;
    hqi_label what;
    char message[HQI_MESSAGE_SIZE];
} skip;

static hqi_lock lock;
static skip latest[REMEMBERED]; /* under lock; a ring */
static size_t count;            /* under lock */

void hqi_skips_note(hqi_label queue, hqi_label what, const hqi_failure *failure) {
    skip noted = {queue, what, ""};
    /* The message may hold the user's own text, and has to stay on one line. */
    for (size_t i = 0; failure->message[i] && i + 1 < sizeof noted.message; i++) {
        const unsigned char byte = (unsigned char)failure->message[i];
        noted.message[i] = (char)(byte < ' ' || byte == 0x7F ? ' ' : byte);
    }
    hqi_lock_take(&lock);
    latest[count++ % REMEMBERED] = noted;
    hqi_lock_give(&lock);
}

void hqi_skips_print(FILE *out) {
    skip copy[REMEMBERED];
    hqi_lock_take(&lock);
    const size_t total = count;
    memcpy(copy, latest, sizeof copy);
    hqi_lock_give(&lock);
    if (total > 0)
        fputs("work that failures have skipped may have been meant to complete a promise:\n", out);
    for (size_t i = 1; i <= hqi_min(total, REMEMBERED); i++) {
        const skip *one = &copy[(total - i) % REMEMBERED];
        fprintf(out, "  %s skipped %s, since %s\n", one->queue.text, one->what.text, one->message);
    }
    if (total > REMEMBERED)
        fprintf(out, "  ... and %zu earlier\n", total - REMEMBERED);
}
