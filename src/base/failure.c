#include "base/failure.h"

#include "base/lock_check.h"
#include "base/unreturned.h"

#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static hqi_failure *stand_in(hq_status status) {
    static const char message[] = "queued work failed, and there was no memory for the details";
    static hqi_failure failures[] = {
        {.status = HQ_ERR_TASK, .message = message},
        {.status = HQ_ERR_BACKEND, .message = message},
        {.status = HQ_ERR_CANCELLED, .message = message},
        {.status = HQ_ERR_NO_MEMORY, .message = message},
    };
    size_t i = 0;
    while (i + 1 < HQI_COUNT(failures) && failures[i].status != status)
        i++;
    return &failures[i];
}

static bool is_counted(hqi_failure *failure) {
    return failure && atomic_load(&failure->refs) != 0;
}

hqi_failure *hqi_failure_create(hq_status status, int code, const char *format, ...) {
    char message[HQI_MESSAGE_SIZE];
    va_list args;
    va_start(args, format);
    vsnprintf(message, sizeof message, format, args);
    va_end(args);

    const size_t size = strlen(message) + 1;
    hqi_failure *failure = malloc(sizeof *failure + size);
    if (!failure)
        return stand_in(status);
    *failure = (hqi_failure){
        .refs = 1, .status = status, .code = code, .message = memcpy(failure + 1, message, size)};
    return failure;
}

hqi_failure *hqi_failure_retain(hqi_failure *failure) {
    if (is_counted(failure))
        hqi_refs_add(&failure->refs, 1);
    return failure;
}

void hqi_attachment_destroy(hqi_attachment *attachment) {
    const hqi_attachment old = *attachment;
    *attachment = (hqi_attachment){0};
    if (old.destroy) {
        hqi_expect_no_lock("destroying a failure's object");
        old.destroy(old.object);
    }
}

void hqi_failure_attach(hqi_failure *failure, hqi_attachment *attachment) {
    if (is_counted(failure)) {
        failure->attachment = *attachment;
        *attachment = (hqi_attachment){0};
    }
}

void hqi_failure_release(hqi_failure *failure) {
    if (!is_counted(failure))
        return;
    hqi_happens_before(failure);
    if (!hqi_refs_drop(&failure->refs))
        return;
    hqi_happens_after(failure);
    hqi_attachment_destroy(&failure->attachment);
    free(failure);
}

/* A failure is tracked before anybody can see it, and so before it can be delivered. */
void hqi_failure_track(hqi_failure *failure) {
    if (is_counted(failure) && failure->status != HQ_ERR_CANCELLED)
        hqi_unreturned_add(&failure->ticket, failure->message);
}

bool hqi_failure_claim(hqi_failure *failure) {
    if (!is_counted(failure))
        return failure != NULL;
    const bool first = !atomic_exchange(&failure->delivered, true);
    if (first && atomic_load(&failure->ticket))
        hqi_unreturned_remove(atomic_load(&failure->ticket));
    return first;
}

/* The latest failure with an object that this thread was given. The key releases it when the thread
 * ends, which libuv's would not. */
static pthread_key_t key;
static _Thread_local hqi_failure *held;
static _Thread_local uint64_t held_for; /* that value of hqi_error_count */

static void drop_at_thread_exit(void *failure) {
    (void)failure;
    hq_last_error_drop_object();
}

static void create_key(void) {
    pthread_key_create(&key, drop_at_thread_exit);
}

void hq_last_error_drop_object(void) {
    hqi_failure *dropped = held;
    held = NULL;
    hqi_failure_release(dropped);
}

void *hq_last_error_object(const char *kind) {
    const bool found =
        held && held_for == hqi_error_count && kind && strcmp(held->attachment.kind, kind) == 0;
    return found ? held->attachment.object : NULL;
}

hq_status hqi_failure_deliver(hqi_failure *failure) {
    static uv_once_t once = UV_ONCE_INIT;
    if (!failure)
        return HQ_OK;
    hqi_failure_claim(failure);
    if (failure->attachment.kind) {
        hq_last_error_drop_object(); /* first, as a destructor may call hq */
        uv_once(&once, create_key);
        pthread_setspecific(key, failure);
        held = hqi_failure_retain(failure);
        held_for = hqi_error_count + 1;
    }
    return hq_backend_fail(failure->status, failure->code, "%s", failure->message);
}
