/* Either kind of hq loop on a libuv loop, so that one suite tests both. */
#pragma once

#include <hq/uv.h>

/* Whether libuv only polls a loop's descriptor, and hq is not attached to it. */
extern bool on_descriptor;

typedef struct host {
    uv_loop_t *uv;
    hq_loop *loop; /* NULL once detached */
    uv_poll_t poll;
} host;

void host_open(host *self, uv_loop_t *uv);

/* `self` has to last until the next run. */
void host_detach(host *self);

/* Runs until the loop has served the device's work so far, and libuv has nothing else to do. */
void host_run(host *self, hq_device *device);
