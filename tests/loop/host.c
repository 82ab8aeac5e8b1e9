#include "host.h"

#include "support.h"

bool on_descriptor;

static void dispatch(uv_poll_t *poll, int status, int events) {
    EXPECT(status == 0 && events == UV_READABLE);
    OK(hq_loop_dispatch(poll->data));
}

void host_open(host *self, uv_loop_t *uv) {
    *self = (host){.uv = uv};
    if (!on_descriptor) {
        OK(hq_loop_attach(uv, &self->loop));
        return;
    }
    OK(hq_loop_create(&self->loop));
    self->poll.data = self->loop;
    EXPECT(uv_poll_init(uv, &self->poll, hq_loop_fd(self->loop)) == 0);
    EXPECT(uv_poll_start(&self->poll, UV_READABLE, dispatch) == 0);
    uv_unref((uv_handle_t *)&self->poll);
}

void host_detach(host *self) {
    hq_loop *loop = self->loop;
    self->loop = NULL;
    if (loop && on_descriptor)
        uv_close((uv_handle_t *)&self->poll, NULL);
    hq_loop_detach(loop);
}

static void let_end(void *poll, hq_status status) {
    (void)status;
    uv_unref(poll);
}

/* A descriptor does not say whether anything is pending, so a last callback ends the run. */
static void keep_running(host *self, hq_device *device) {
    hq_event *all = new_event(HQ_EVENT_BLOCKING_SYNC);
    OK(hq_event_record_device(all, device));
    OK(hq_loop_on_complete(self->loop, all, let_end, &self->poll));
    uv_ref((uv_handle_t *)&self->poll);
    hq_event_release(all);
}

void host_run(host *self, hq_device *device) {
    if (self->loop && on_descriptor)
        keep_running(self, device);
    do
        EXPECT(uv_run(self->uv, UV_RUN_DEFAULT) == 0);
    while (self->loop && on_descriptor && is_readable(hq_loop_fd(self->loop)) &&
           hq_loop_dispatch(self->loop) == HQ_OK);
}
