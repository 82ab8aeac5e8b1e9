/* The examples give up at the first error. */
#pragma once

#include <hq/hq.h>

#include <stdlib.h>

static inline void must(hq_status status) {
    if (status != HQ_OK) {
        fprintf(stderr, "%s: %s\n", hq_status_name(status), hq_last_error());
        exit(EXIT_FAILURE);
    }
}

static inline hq_queue *named_queue(hq_device *device, unsigned flags, const char *name) {
    hq_queue *queue = NULL;
    must(hq_queue_create(device, flags, &queue));
    must(hq_queue_set_name(queue, name));
    return queue;
}
