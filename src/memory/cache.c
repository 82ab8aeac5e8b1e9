#include "memory/cache.h"

#include "memory/disposal.h"

#include <hq/device.h>

enum { STEPS_PER_DOUBLING = 8, MAX_CANDIDATES = 16, MAX_SAVED_LOOKS = 4096 };

static unsigned log2_of(size_t size) {
    return 63U - (unsigned)__builtin_clzll(size);
}

size_t hqi_cache_capacity(size_t size) {
    const size_t step = ((size_t)1 << log2_of(size)) / STEPS_PER_DOUBLING;
    return hqi_round_up(size, step > HQI_CACHE_LINE ? step : HQI_CACHE_LINE);
}

/* A block that has no more than was asked for lies where its rounded size would. */
static hqi_list *shelf_for(hq_device *device, size_t size) {
    return &device->cache.shelves[log2_of(hqi_cache_capacity(size))];
}

static hq_buffer *block_at(hqi_link *link) {
    return HQI_OWNER(link, hq_buffer, link);
}

void hqi_cache_count_in(hq_buffer *buffer) {
    buffer->counted = true;
    hqi_device_cache *cache = &buffer->device->cache;
    hqi_lock_take(&cache->lock);
    cache->in_use += buffer->capacity;
    hqi_lock_give(&cache->lock);
}

void hqi_cache_count_out(hq_buffer *buffer) {
    buffer->counted = false;
    hqi_device_cache *cache = &buffer->device->cache;
    hqi_lock_take(&cache->lock);
    cache->in_use -= buffer->capacity;
    hqi_lock_give(&cache->lock);
}

static bool fits(const hq_buffer *block, const hqi_cache_request *request) {
    return block->memory.host == request->host && block->capacity >= request->size &&
           block->capacity - request->size <= request->size / 4 + HQI_CACHE_LINE;
}

static bool allows_end(const hqi_timeline *timeline, hqi_point end, hqi_cache_request *request) {
    if (timeline == request->timeline || hqi_point_is_complete(end))
        return true;
    const bool awaited =
        request->awaited && hqi_awaited_covers(request->awaited, timeline, end.count);
    request->has_others = true;
    if (!awaited && request->awaited && !request->blocker.source && end.source->type->poll)
        request->blocker = hqi_point_retain(end);
    return awaited;
}

static bool allows_lease(const hqi_lease *lease, void *request) {
    return allows_end(hqi_lease_timeline(lease), lease->end, request);
}

/* Under the cache's lock. */
static bool is_free_for(hq_buffer *block, hqi_cache_request *request) {
    request->has_others = false;
    bool allowed = block->home == request->timeline ||
                   (block->home_end_known && allows_end(block->home, block->home_end, request));
    if (!allowed || !atomic_load(&block->has_leases))
        return allowed;
    hqi_lock_take(&block->lock);
    for (size_t role = 0; role < HQI_ROLES && allowed; role++)
        allowed = !hqi_leases_visit(block->leases[role], allows_lease, request);
    hqi_lock_give(&block->lock);
    return allowed;
}

/* The queue's own latest blocks are warm. */
static hq_buffer *find_own(const hqi_list *shelf, hqi_cache_request *request) {
    size_t left = MAX_CANDIDATES;
    for (hqi_link *link = shelf->last; link && left > 0; link = link->previous) {
        hq_buffer *block = block_at(link);
        if (block->home != request->timeline || !fits(block, request))
            continue;
        if (is_free_for(block, request))
            return block;
        left--;
    }
    return NULL;
}

/* The oldest blocks are likeliest to be idle, but any number may be stuck behind slow work. So a
 * search may use the looks that earlier ones have saved, and a long one sends what it has passed to
 * the back. */
static hq_buffer *find_any(hqi_device_cache *cache, hqi_list *shelf, hqi_cache_request *request) {
    const size_t looks = hqi_min(cache->saved_looks + MAX_CANDIDATES, (size_t)MAX_SAVED_LOOKS);
    size_t busy = 0;
    hq_buffer *found = NULL;
    hqi_link *link = shelf->first;
    for (; link && busy < looks; link = link->next) {
        if (!fits(block_at(link), request))
            continue;
        if (is_free_for(block_at(link), request)) {
            found = block_at(link);
            break;
        }
        busy++;
    }
    cache->saved_looks = looks - busy;
    while (link && busy >= MAX_CANDIDATES && shelf->first != link)
        hqi_list_append(shelf, hqi_list_pop(shelf));
    return found;
}

/* Under the cache's lock, and so relaxed. Returns the new count. */
static size_t change_count(hq_buffer *block, int change) {
    const size_t refs = atomic_load_explicit(&block->refs, memory_order_relaxed) + (size_t)change;
    atomic_store_explicit(&block->refs, refs, memory_order_relaxed);
    return refs;
}

/* Under the cache's lock, like the next two. */
static void hand_out(hqi_device_cache *cache, hq_buffer *block) {
    hqi_happens_after(block);
    hqi_happens_after(block->leases);
    block->state = HQI_TEMPORARY_IN_USE;
    change_count(block, 1);
    cache->cached -= block->capacity;
    cache->in_use += block->capacity;
}

static void shelve_latest(hqi_device_cache *cache) {
    hq_buffer *block = cache->latest;
    if (block)
        hqi_list_append(shelf_for(block->device, block->capacity), &block->link);
    cache->latest = NULL;
}

static void put_back(hqi_device_cache *cache, hq_buffer *block) {
    shelve_latest(cache);
    block->state = HQI_TEMPORARY_CACHED;
    cache->latest = block;
    cache->cached += block->capacity;
}

hq_buffer *hqi_cache_take_again(hq_device *device, const hqi_timeline *timeline, size_t size,
                                bool host) {
    hqi_device_cache *cache = &device->cache;
    hqi_lock_take(&cache->lock);
    hq_buffer *block = cache->latest;
    const bool suits = block && block->home == timeline && block->size == size &&
                       block->memory.host == host && !block->ordered &&
                       !atomic_load(&block->has_leases);
    if (suits) {
        cache->latest = NULL;
        hand_out(cache, block);
    }
    hqi_lock_give(&cache->lock);
    return suits ? block : NULL;
}

hq_buffer *hqi_cache_take(hq_device *device, hqi_cache_request *request) {
    hqi_device_cache *cache = &device->cache;
    hqi_list *shelf = shelf_for(device, request->size);
    hqi_lock_take(&cache->lock);
    shelve_latest(cache);
    hq_buffer *block =
        request->awaited ? find_any(cache, shelf, request) : find_own(shelf, request);
    if (block) {
        hqi_list_remove(shelf, &block->link);
        hand_out(cache, block);
    }
    hqi_lock_give(&cache->lock);
    return block;
}

void hqi_cache_retain(hq_buffer *buffer) {
    hqi_lock_take(&buffer->device->cache.lock);
    change_count(buffer, 1);
    hqi_lock_give(&buffer->device->cache.lock);
}

/* For a block that no other thread can hand out or dispose of. Returns the owned point that it
 * replaces. A CPU queue's end is always known, and needs no lock. */
static hqi_point renew_home_end(hq_buffer *block) {
    hqi_point replaced = block->home_end;
    if (!block->device->is_cpu) {
        block->home_end = (hqi_point){0};
        block->home_end_known = block->find_home_end(block->home, &block->home_end);
        return replaced;
    }
    block->home_end = hqi_timeline_so_far(block->home);
    block->home_end_known = true;
    if (replaced.source == block->home_end.source)
        return (hqi_point){0};
    hqi_point_retain(block->home_end);
    return replaced;
}

/* A pending task may retain and release a temporary that its user has released, so its count can
 * reach 0 more than once. */
void hqi_cache_release(hq_buffer *buffer) {
    hqi_device_cache *cache = &buffer->device->cache;
    hqi_point replaced = {0};
    hqi_lock_take(&cache->lock);
    if (change_count(buffer, -1) == 0 && buffer->state == HQI_TEMPORARY_IN_USE) {
        const bool calls_vendor = !buffer->device->is_cpu;
        buffer->state = HQI_TEMPORARY_CACHED;
        if (calls_vendor)
            hqi_lock_give(&cache->lock);
        replaced = renew_home_end(buffer);
        if (calls_vendor)
            hqi_lock_take(&cache->lock);
        cache->in_use -= buffer->capacity;
        put_back(cache, buffer);
    }
    hqi_lock_give(&cache->lock);
    hqi_point_release(replaced);
}

void hqi_cache_dispose(hq_buffer *buffer) {
    /* Its queue may have been unable to take a record, but the steps that name it still need it. */
    if (!buffer->home_end_known)
        buffer->home_end = hqi_point_retain(hqi_timeline_so_far(buffer->home));
    hqi_lock_take(&buffer->device->cache.lock);
    buffer->state = HQI_TEMPORARY_DISPOSED;
    hqi_lock_give(&buffer->device->cache.lock);
    hqi_buffer_dispose(buffer);
}

bool hqi_cache_trim(hq_device *device) {
    hqi_device_cache *cache = &device->cache;
    hqi_list blocks = {0};
    hqi_lock_take(&cache->lock);
    shelve_latest(cache);
    for (size_t i = 0; i < HQI_COUNT(cache->shelves) && cache->cached > 0; i++) {
        for (hqi_link *link; (link = hqi_list_pop(&cache->shelves[i]));) {
            block_at(link)->state = HQI_TEMPORARY_DISPOSED;
            cache->cached -= block_at(link)->capacity;
            hqi_list_append(&blocks, link);
        }
    }
    hqi_lock_give(&cache->lock);

    bool any = false;
    for (hqi_link *link; (link = hqi_list_pop(&blocks));) {
        hq_buffer *block = block_at(link);
        if (!block->home_end_known)
            hqi_point_release(renew_home_end(block));
        if (block->home_end_known) {
            hqi_buffer_dispose(block);
            any = true;
        } else {
            hqi_lock_take(&cache->lock);
            put_back(cache, block);
            hqi_lock_give(&cache->lock);
        }
    }
    return any;
}

hq_status hq_device_memory(hq_device *device, size_t *in_use, size_t *cached) {
    size_t unwanted = 0;
    in_use = in_use ? in_use : &unwanted;
    cached = cached ? cached : &unwanted;
    *in_use = *cached = 0;
    HQI_REQUIRE(device);
    HQI_TRY(hqi_check_process());
    hqi_lock_take(&device->cache.lock);
    *in_use = device->cache.in_use;
    *cached = device->cache.cached;
    hqi_lock_give(&device->cache.lock);
    return HQ_OK;
}
