/* A queue waits for uv_fs_read through a promise, and the loop hears of the result through a
 * callback. No thread waits for either. Usage: fs_promise FILE */
#include "must.h"

#include <hq/uv.h>

static char bytes[1 << 16];
static size_t byte_count;
static size_t line_count;

static void on_read(uv_fs_t *request) {
    byte_count = request->result > 0 ? (size_t)request->result : 0;
    hq_promise_complete(request->data, request->result < 0 ? (int)request->result : 0);
    uv_fs_req_cleanup(request);
}

static int count_lines(void *arg) {
    (void)arg;
    for (size_t i = 0; i < byte_count; i++)
        line_count += bytes[i] == '\n';
    return 0;
}

static void on_counted(void *exit_code, hq_status status) {
    if (status == HQ_OK)
        printf("%zu lines in the first %zu bytes\n", line_count, byte_count);
    else
        fprintf(stderr, "cannot read the file: %s\n", uv_strerror(hq_last_error_code()));
    *(int *)exit_code = status == HQ_OK ? EXIT_SUCCESS : EXIT_FAILURE;
}

int main(int argc, char **argv) {
    uv_loop_t *uv = uv_default_loop();
    uv_fs_t request;
    const int file =
        argc == 2 ? uv_fs_open(uv, &request, argv[1], UV_FS_O_RDONLY, 0, NULL) : UV_EINVAL;
    if (file < 0) {
        fprintf(stderr, "Usage: fs_promise FILE (%s)\n", uv_strerror(file));
        return EXIT_FAILURE;
    }
    uv_fs_req_cleanup(&request);
    hq_device *cpu = NULL;
    hq_loop *loop = NULL;
    hq_event *event = NULL;
    hq_promise *promise = NULL;
    int exit_code = EXIT_FAILURE;
    must(hq_device_open("cpu", &cpu));
    must(hq_loop_attach(uv, &loop));
    must(hq_event_create(NULL, 0, &event));
    hq_queue *queue = named_queue(cpu, HQ_QUEUE_COMPUTE, "count");

    must(hq_event_promise(event, &promise));
    must(hq_queue_wait_event(queue, event));
    must(hq_queue_submit(queue, count_lines, NULL));
    must(hq_event_record(event, queue));
    must(hq_loop_on_complete(loop, event, on_counted, &exit_code));

    const uv_buf_t buffer = uv_buf_init(bytes, sizeof bytes);
    request.data = promise;
    const int result = uv_fs_read(uv, &request, file, &buffer, 1, 0, on_read);
    if (result < 0)
        hq_promise_complete(promise, result);
    uv_run(uv, UV_RUN_DEFAULT);

    hq_queue_release(queue);
    hq_event_release(event);
    hq_loop_detach(loop);
    uv_run(uv, UV_RUN_DEFAULT);
    return uv_loop_close(uv) == 0 ? exit_code : EXIT_FAILURE;
}
