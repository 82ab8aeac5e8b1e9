/* A device's cache of released temporaries, and its count of memory in use.
 *
 * A queue may have a block at once if all work that can still touch it is that queue's own, or lies
 * behind waits that the queue has been given anyway. So reuse never adds an order of its own. */
#pragma once

#include "memory/buffer.h"
#include "order/awaited.h"

/* Counts an allocation in, and one that is no temporary out. */
void hqi_cache_count_in(hq_buffer *buffer);
void hqi_cache_count_out(hq_buffer *buffer);

/* How many bytes a block for `size` should have, so that it suits similar sizes too. */
size_t hqi_cache_capacity(size_t size);

typedef struct hqi_cache_request {
    size_t size;
    bool host;
    const hqi_timeline *timeline;
    const hqi_awaited *awaited; /* by that; may be NULL */

    /* Results. */
    bool has_others;   /* other queues' work may still touch the block */
    hqi_point blocker; /* owned; with `awaited` and no block, what stands in the way of one */
} hqi_cache_request;

/* A block with one more reference, or NULL. It still has its leases. */
hq_buffer *hqi_cache_take(hq_device *device, hqi_cache_request *request);

/* The short way for a temporary per step: the latest block, if it is that queue's, is just what an
 * unordered request asks for, and has no other users. Else NULL. */
hq_buffer *hqi_cache_take_again(hq_device *device, const hqi_timeline *timeline, size_t size,
                                bool host);

/* For a temporary. Its count changes under the cache's lock, which its last release needs anyway.
 * Call with no lock held. */
void hqi_cache_retain(hq_buffer *buffer);
void hqi_cache_release(hq_buffer *buffer);

/* For a block that has been taken and has passed its memory on to another buffer. */
void hqi_cache_dispose(hq_buffer *buffer);

/* Disposes of all blocks. False if there was none. Call with no lock held. */
bool hqi_cache_trim(hq_device *device);
