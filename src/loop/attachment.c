/* Attaching to a libuv loop, serving it and detaching. */
#include "base/firewall.h"
#include "base/os.h"
#include "base/spin.h"
#include "loop/completion.h"

#include <stdlib.h>

enum { MAX_SPARE_REQUESTS = 1024 };

static void on_check(uv_check_t *check) {
    hq_loop *loop = HQI_OWNER(check, hq_loop, check);
    if (hqi_forked())
        return;
    hqi_lock_take(&loop->lock);
    hqi_loop_update_reference(loop);
    hqi_lock_give(&loop->lock);
}

static hqi_loop_item *pop(hqi_list *list) {
    hqi_link *link = hqi_list_pop(list);
    return link ? HQI_OWNER(link, hqi_loop_item, link) : NULL;
}

static bool has_taken_work(const hq_loop *loop) {
    return loop->batch.first || loop->taken.served < loop->taken.count;
}

/* Under the lock, with the batch empty. */
static void take_ready(hq_loop *loop) {
    loop->batch = loop->ready;
    loop->ready = (hqi_list){0};
}

/* False if there is none; whoever brings the next will then wake the loop. */
static bool take_work(hq_loop *loop) {
    hqi_loop_requests spare = {.items = loop->taken.items, .capacity = loop->taken.capacity};
    if (spare.capacity > MAX_SPARE_REQUESTS) {
        free(spare.items);
        spare = (hqi_loop_requests){0};
    }
    hqi_lock_take(&loop->lock);
    take_ready(loop);
    loop->taken = loop->requests;
    loop->requests = spare;
    const bool any = loop->awake = has_taken_work(loop);
    hqi_loop_update_reference(loop);
    hqi_lock_give(&loop->lock);
    return any;
}

/* False if it is no use going on for now. */
static bool serve_one(hq_loop *loop) {
    if (!loop->batch.first && hqi_loop_serve_request(loop))
        return true;
    if (!loop->batch.first) { /* the request is stuck, and may need these to go first */
        hqi_lock_take(&loop->lock);
        take_ready(loop);
        hqi_lock_give(&loop->lock);
        return false;
    }
    hqi_loop_item *item = pop(&loop->batch);
    loop->delivered++;
    item->type->deliver(item);
    return true;
}

/* Serves until the coarse clock's next tick, a few milliseconds at most, and then lets the loop's
 * timers and sockets have their turn. Only this thread sets `detached`, so it reads it freely. */
static void serve(void *arg) {
    uv_idle_t *idle = arg;
    hq_loop *loop = idle->data;
    const uint64_t tick = hqi_coarse_ns();
    bool pause = false;
    while (!pause && !hqi_forked() && !loop->detached && (has_taken_work(loop) || take_work(loop)))
        pause = !serve_one(loop) || hqi_coarse_ns() != tick;
    if (!hqi_forked())
        hqi_loop_drop_passed(loop);
    if (pause && !loop->detached)
        uv_idle_start(idle, loop->serve);
    else
        uv_idle_stop(idle);
}

static void on_idle(uv_idle_t *idle) {
    hqi_call_behind_firewall(serve, idle);
}

static void on_async(uv_async_t *async) {
    on_idle(&HQI_OWNER(async, hq_loop, async)->idle);
}

static void send_wake_up(hqi_follow_up *follow_up, hqi_wakeups *wakeups) {
    (void)wakeups;
    hq_loop *loop = HQI_OWNER(follow_up, hq_loop, send);
    hqi_lock_take(&loop->lock);
    loop->sending = false;
    hqi_lock_give(&loop->lock);
    uv_async_send(&loop->async);
    atomic_fetch_sub(&loop->visitors, 1);
}

hq_status hq_loop_attach(uv_loop_t *uv, hq_loop **out) {
    HQI_REQUIRE_OUT(out);
    HQI_REQUIRE(uv);
    HQI_TRY(hqi_check_process());
    hq_loop *loop = malloc(sizeof *loop);
    if (!loop)
        return HQI_OUT_OF_MEMORY("a loop attachment");
    *loop = (hq_loop){.thread = uv_thread_self(),
                      .thread_id = hqi_thread_id(),
                      .serve = on_idle,
                      .refs = 3,
                      .send.run = send_wake_up};
    const int result = uv_async_init(uv, &loop->async, on_async);
    if (result != 0) {
        free(loop);
        return HQI_ERROR(HQ_ERR_NO_MEMORY, "cannot attach to the loop: %s", uv_strerror(result));
    }
    uv_check_init(uv, &loop->check);
    uv_check_start(&loop->check, on_check);
    uv_idle_init(uv, &loop->idle);
    loop->async.data = loop->check.data = loop->idle.data = loop;
    uv_unref((uv_handle_t *)&loop->async);
    uv_unref((uv_handle_t *)&loop->check);
    *out = loop;
    return HQ_OK;
}

static void on_close(uv_handle_t *handle) {
    hqi_loop_release(handle->data);
}

void hq_loop_detach(hq_loop *loop) {
    if (!loop || hqi_forked() || loop->detached)
        return;
    hqi_lock_take(&loop->lock);
    loop->detached = true;
    hqi_lock_give(&loop->lock);
    /* No visitor waits for anything, and once they have left, the lists are this thread's. */
    for (hqi_spin spin = {0}; atomic_load(&loop->visitors) > 0;)
        hqi_spin_once(&spin);
    hqi_list *const lists[] = {&loop->batch, &loop->ready, &loop->waiting};
    for (size_t i = 0; i < HQI_COUNT(lists); i++) {
        for (hqi_loop_item *item; (item = pop(lists[i]));)
            item->type->cancel(item);
    }
    hqi_loop_cancel_requests(loop, &loop->taken);
    hqi_loop_cancel_requests(loop, &loop->requests);
    uv_close((uv_handle_t *)&loop->idle, on_close);
    uv_close((uv_handle_t *)&loop->async, on_close);
    uv_close((uv_handle_t *)&loop->check, on_close);
}
