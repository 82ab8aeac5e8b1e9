/* An error of queued work. It is made once, where the work failed, and shared by all that the
 * failure reaches. */
#pragma once

#include "base/error.h"

/* An object of the user's. All zeroes is none. */
typedef struct hqi_attachment {
    const char *kind;
    void *object;
    void (*destroy)(void *object);
} hqi_attachment;

/* Leaves none. Runs the user's code, so hold no lock. */
void hqi_attachment_destroy(hqi_attachment *attachment);

typedef struct hqi_failure {
    hqi_refs refs; /* 0 in the static stand-ins, which are never freed */
    hq_status status;
    int code;
    atomic_bool delivered;    /* some call or callback has passed it to the user */
    _Atomic(uint64_t) ticket; /* non-zero once it is tracked */
    const char *message;
    hqi_attachment attachment;
} hqi_failure;

/* Never NULL: without memory for the details, a stand-in still carries the failure. */
hqi_failure *hqi_failure_create(hq_status status, int code, const char *format, ...) HQI_PRINTF(3);

/* For a new one. Takes the attachment over, unless the failure is a stand-in. */
void hqi_failure_attach(hqi_failure *failure, hqi_attachment *attachment);

/* These three accept NULL, which stands for success. */
hqi_failure *hqi_failure_retain(hqi_failure *failure);
void hqi_failure_release(hqi_failure *failure);

/* Whether the user has yet to be given it. True for one caller at most, who then delivers it. */
bool hqi_failure_claim(hqi_failure *failure);

/* Makes it this thread's last error and returns its status. */
hq_status hqi_failure_deliver(hqi_failure *failure);

/* For HQ_CHECK: counts it as unreturned until it is delivered. */
void hqi_failure_track(hqi_failure *failure);
