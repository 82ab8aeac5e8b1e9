/* A loop's mailbox, and the items that travel through it: waiting, then ready, then delivered. What
 * differs between libuv and a descriptor is in its host.
 *
 * Lock order: a progress's lock, then the loop's. */
#pragma once

#include "base/list.h"
#include "base/process.h"
#include "order/point.h"

#include <hq/loop.h>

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

/* Whatever gets the loop's thread to serve the mailbox. Its memory begins with the hq_loop. */
typedef struct hqi_loop_host {
    /* On any thread, under no lock. */
    void (*wake)(hq_loop *loop);
    /* Optional. A cheaper way for the loop's own thread, under the lock. */
    void (*wake_from_within)(hq_loop *loop);
    /* For a host that runs only while something is pending; on its thread, under the lock. Any
     * other host shows its wake-ups to the user, and so is woken only for what is due. */
    void (*keep_alive)(hq_loop *loop, bool alive);
    /* Ends a detach, and sees to it that the host's references are dropped. */
    void (*close)(hq_loop *loop);
} hqi_loop_host;

struct hq_loop {
    /* The loop thread's. */
    hqi_list batch; /* taken from `ready`, and being delivered */
    hqi_loop_requests taken;
    size_t watched;           /* callbacks that are items */
    size_t delivered;         /* and not yet taken off `pending` */
    hqi_point passed;         /* known to be complete; no source between two rounds of serving */
    size_t passed_references; /* to its source, yet to be dropped */

    const hqi_loop_host *host;
    uv_thread_t thread;
    int thread_id;

    hqi_refs refs;        /* the host's, and one for each loop task */
    atomic_uint visitors; /* threads that a detach must wait out */
    hqi_follow_up send;

    hqi_lock lock; /* guards the rest */
    size_t pending;
    size_t newly_watched; /* by those who registered them, and not yet added to `watched` */
    bool detached;        /* not next to the lock: GCC reads neighbouring flags as one word */
    bool referenced;      /* the host is kept alive */
    bool awake;           /* the loop will look at `ready` and `requests` without another send */
    bool sending;         /* `send` is in somebody's wakeups */
    hqi_list waiting;
    hqi_list ready;
    hqi_loop_requests requests;
};

/* On the loop's thread. */
void hqi_loop_init(hq_loop *loop, const hqi_loop_host *host, size_t references);

bool hqi_loop_is_this_thread(const hq_loop *loop);

/* Takes the lock, unless the loop is detached. */
hq_status hqi_loop_lock(hq_loop *loop);

/* Under the lock. Sees to it that the loop looks at its lists. */
void hqi_loop_wake(hq_loop *loop, hqi_wakeups *wakeups);

/* Under the lock. Sees to it that the loop looks at `pending`, if its host cares. */
void hqi_loop_recount(hq_loop *loop, hqi_wakeups *wakeups);

/* Under the lock. Counts a registration, and gives the lock back. */
void hqi_loop_unlock_with_one_more(hq_loop *loop);

/* Under the lock. Does nothing once the loop is detached. */
void hqi_loop_make_ready(hqi_loop_item *item, hqi_wakeups *wakeups);

void hqi_loop_release(hq_loop *loop);

/* On the loop's thread, under the lock. Keeps the host alive exactly while anything is pending. */
void hqi_loop_update_reference(hq_loop *loop);
