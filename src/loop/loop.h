/* An attachment, and the items that travel through it: waiting, then ready, then delivered.
 *
 * Lock order: a progress's lock, then the loop's. */
#pragma once

#include "base/list.h"
#include "base/process.h"
#include "order/point.h"

#include <hq/uv.h>

typedef struct hqi_loop_item hqi_loop_item;

/* Both run on the loop's thread, with the item in no list, and exactly one of them runs. */
typedef struct hqi_loop_item_type {
    void (*deliver)(hqi_loop_item *item);
    void (*cancel)(hqi_loop_item *item);
} hqi_loop_item_type;

struct hqi_loop_item {
    hqi_link link;
    const hqi_loop_item_type *type;
    hq_loop *loop;
};

/* A callback as it was registered. It becomes an item only if it has to wait when the loop gets to
 * it, so a flood of them shares nothing with the workers. */
typedef struct hqi_loop_request {
    hqi_point point; /* owned */
    hq_callback callback;
    void *arg;
} hqi_loop_request;

typedef struct hqi_loop_requests {
    hqi_loop_request *items;
    size_t served;
    size_t count;
    size_t capacity;
} hqi_loop_requests;

struct hq_loop {
    /* The loop thread's. */
    uv_async_t async; /* referenced while anything is pending */
    uv_check_t check; /* keeps that so after other threads have registered */
    uv_idle_t idle;   /* active while there is more to do; needs no system call */
    uv_idle_cb serve; /* what `idle` calls */
    hqi_list batch;   /* taken from `ready`, and being delivered */
    hqi_loop_requests taken;
    size_t watched;           /* callbacks that are items */
    size_t delivered;         /* and not yet taken off `pending` */
    hqi_point passed;         /* known to be complete; no source between two rounds of serving */
    size_t passed_references; /* to its source, yet to be dropped */
    uv_thread_t thread;
    int thread_id;

    hqi_refs refs;        /* the three handles, and each loop task */
    atomic_uint visitors; /* threads that a detach must wait out */
    hqi_follow_up send;

    hqi_lock lock; /* guards the rest */
    size_t pending;
    bool detached;   /* not next to the lock: GCC reads neighbouring flags as one word */
    bool referenced; /* `async` is */
    bool awake;      /* the loop will look at `ready` and `requests` without another send */
    bool sending;    /* `send` is in somebody's wakeups */
    hqi_list waiting;
    hqi_list ready;
    hqi_loop_requests requests;
};

/* Takes the lock, unless the loop is detached. */
hq_status hqi_loop_lock(hq_loop *loop);

/* Under the lock. Sees to it that the loop looks at its lists, and at what is pending. */
void hqi_loop_wake(hq_loop *loop, hqi_wakeups *wakeups);

/* Under the lock. Counts a registration, and gives the lock back. */
void hqi_loop_unlock_with_one_more(hq_loop *loop);

/* Under the lock. Does nothing once the loop is detached. */
void hqi_loop_make_ready(hqi_loop_item *item, hqi_wakeups *wakeups);

void hqi_loop_release(hq_loop *loop);

/* On the loop's thread, under the lock. Keeps `uv_run` alive exactly while anything is pending. */
void hqi_loop_update_reference(hq_loop *loop);
