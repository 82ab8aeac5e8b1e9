/* Temporaries: memory in queue order. memory/cache.h says which block a queue may have. */
#include "memory/booking.h"
#include "memory/cache.h"
#include "memory/lifecycle.h"
#include "queue/route.h"
#include "queue/wait.h"

/* --- The last release --- */

/* A released queue takes a mark as it does from a device-wide call. */
static bool can_take_mark(hq_queue *queue) {
    return !hqi_backend_is_inherited(queue->device->backend) && hqi_threads_ready() == HQ_OK &&
           hqi_shared_check_unless_released(queue) == HQ_OK;
}

static bool find_home_end(hqi_timeline *home, hqi_point *end) {
    hq_queue *queue = hqi_queue_of(home);
    const bool may_mark = can_take_mark(queue);
    hqi_lock_take(&home->lock);
    if (home->retired) { /* and so its later spans may be gone */
        *end = hqi_point_retain(queue->last_mark ? hqi_mark_point(queue->last_mark)
                                                 : hqi_timeline_so_far(home));
        hqi_lock_give(&home->lock);
        return true;
    }
    const bool marks = hqi_queue_needs_mark(queue);
    const bool known =
        !marks || (may_mark && hqi_queue_reserve_tail(queue, HQI_NATIVE_PLAIN) == HQ_OK);
    if (known) {
        *end = hqi_point_retain(hqi_queue_tail(queue, HQI_NATIVE_PLAIN));
        queue->last_mark_unused |= marks;
    }
    hqi_queue_unlock_and_drive(queue);
    return known;
}

/* --- Finding a block --- */

/* The queue's first miss starts its memory of waits, which spares all other queues the cost. */
static hqi_awaited awaited_by(hq_queue *queue) {
    hqi_lock_take(&queue->timeline.lock);
    queue->allocates = true;
    if (!queue->awaited)
        queue->awaited = calloc(1, sizeof *queue->awaited);
    const hqi_awaited copy = queue->awaited ? *queue->awaited : (hqi_awaited){0};
    hqi_lock_give(&queue->timeline.lock);
    return copy;
}

/* Device work ends unseen, so the runtime is asked about one block before a new one is made. */
static hq_buffer *take_from_anyone(hq_queue *queue, hqi_cache_request *request) {
    const hqi_awaited awaited = awaited_by(queue);
    hq_buffer *block = NULL;
    request->awaited = &awaited;
    for (bool again = true; again;) {
        request->blocker = (hqi_point){0};
        block = hqi_cache_take(queue->device, request);
        again = !block && request->blocker.source && hqi_point_poll(request->blocker);
        hqi_point_release(request->blocker);
    }
    request->awaited = NULL;
    return block;
}

/* --- Handing it out --- */

typedef struct {
    const hqi_timeline *timeline;
    hqi_points others; /* the work of other queues that has not ended */
    bool idle;
} block_users;

static bool note_user(block_users *users, const hqi_timeline *timeline, hqi_point end) {
    if (hqi_point_is_complete(end))
        return true;
    users->idle = false;
    if (timeline == users->timeline)
        return true;
    if (!hqi_points_reserve(&users->others, 1))
        return false;
    users->others.items[users->others.count++] = hqi_point_retain(end);
    return true;
}

static bool note_lease(const hqi_lease *lease, void *users) {
    return note_user(users, hqi_lease_timeline(lease), lease->end);
}

static hq_status list_users(hq_buffer *block, block_users *users) {
    users->idle = block->home_end_known;
    bool listed = note_user(users, block->home, block->home_end);
    hqi_lock_take(&block->lock);
    for (size_t role = 0; role < HQI_ROLES && listed; role++)
        listed = !hqi_leases_visit(block->leases[role], note_lease, users);
    hqi_lock_give(&block->lock);
    return listed ? HQ_OK : HQI_OUT_OF_MEMORY("a buffer's users");
}

/* An allocation never stays, and so is no deadlock even in a task of a shared queue. */
static hq_status lock(hq_queue *queue) {
    HQI_TRY(hqi_threads_ready());
    HQI_TRY(hqi_shared_check(queue));
    hqi_lock_take(&queue->timeline.lock);
    return HQ_OK;
}

/* The queue has been given waits that cover these, but the memory must not depend on the user's. */
static hq_status wait_for_others(hq_queue *queue, const hqi_points *others) {
    if (others->count == 0)
        return HQ_OK;
    HQI_TRY(lock(queue));
    const hq_status status =
        hqi_queue_reserve(queue, others->count, others->count * HQI_WAIT_SIZE, 0);
    for (size_t i = 0; i < others->count && status == HQ_OK; i++)
        hqi_queue_append_wait(queue, others->items[i], HQI_WAIT_ONLY_FOR_END);
    hqi_queue_unlock_and_drive(queue);
    return status;
}

/* An ordered buffer's first writer may be on any queue, and must follow the block's old users. So
 * all that this queue has been given counts as a reader. */
static hq_status enter_as_reader(hq_queue *queue, hq_buffer *buffer) {
    hqi_booking booking;
    HQI_TRY(hqi_booking_open(&booking, &queue->timeline,
                             &(hqi_use){.buffer = buffer, .access = HQ_READ}, 1, true));
    HQI_TRY(lock(queue));
    hq_status status = hqi_queue_reserve_tail(queue, HQI_NATIVE_PLAIN);
    if (status == HQ_OK && (status = hqi_booking_lock(&booking)) == HQ_OK) {
        hqi_queue_tail(queue, HQI_NATIVE_PLAIN);
        hqi_booking_commit(&booking, hqi_queue_known_tail(queue));
    }
    hqi_queue_unlock_and_drive(queue);
    hqi_booking_close(&booking);
    return status;
}

static void make_home(hq_buffer *buffer, hq_queue *queue) {
    hqi_timeline *old = buffer->home;
    if (old == &queue->timeline)
        return;
    buffer->find_home_end = find_home_end;
    buffer->home = &queue->timeline;
    hqi_source_retain(&buffer->home->first_span);
    hqi_source_release(old ? &old->first_span : NULL);
}

static void forget_users(hq_buffer *block) {
    hqi_lease *pile = NULL;
    hqi_lock_take(&block->lock);
    for (size_t role = 0; role < HQI_ROLES; role++)
        hqi_leases_drop(&block->leases[role], &pile);
    atomic_store(&block->has_leases, false);
    hqi_lock_give(&block->lock);
    hqi_leases_free(pile);
}

/* Pending tasks may still ask the old buffer for its size, so the memory moves to a new one. */
static hq_status move_memory(hq_buffer **block, size_t size, unsigned flags) {
    hq_buffer *old = *block;
    hq_buffer *heir = NULL;
    HQI_TRY(hqi_buffer_start(old->device, size, flags, &heir));
    heir->memory = old->memory;
    heir->pinned = old->pinned;
    heir->allocation = old->allocation;
    heir->capacity = old->capacity;
    old->capacity = 0;
    hqi_cache_dispose(old);
    *block = heir;
    return HQ_OK;
}

static bool is_alike(const hq_buffer *block, const hq_queue *queue, size_t size, unsigned flags) {
    return block->home == &queue->timeline && block->size == size &&
           block->ordered == ((flags & HQ_BUFFER_ORDERED) != 0);
}

/* On error `*block` is fit to be released. */
static hq_status refit(hq_queue *queue, hq_buffer **block, size_t size, unsigned flags) {
    block_users users = {.timeline = &queue->timeline};
    hq_status status = list_users(*block, &users);
    if (status == HQ_OK)
        status = wait_for_others(queue, &users.others);
    hqi_points_clear(&users.others);
    HQI_TRY(status);
    if (is_alike(*block, queue, size, flags)) {
        forget_users(*block);
    } else if (users.idle) {
        forget_users(*block);
        (*block)->size = size;
        (*block)->ordered = flags & HQ_BUFFER_ORDERED;
    } else {
        HQI_TRY(move_memory(block, size, flags));
    }
    make_home(*block, queue);
    return (*block)->ordered && !users.idle ? enter_as_reader(queue, *block) : HQ_OK;
}

__attribute__((noinline)) static void tell_checker(hq_queue *queue, hq_buffer *buffer) {
    hqi_timeline *timeline = &queue->timeline;
    const hqi_use whole = {buffer, HQ_WRITE, hqi_extent_of(0, buffer->size)};
    hqi_shadow_forget(&buffer->shadow);
    hqi_lock_take(&timeline->lock);
    hqi_strand_allocate(timeline->strand, timeline->given,
                        &(hqi_given){"temporary's allocation", NULL, NULL, !buffer->ordered,
                                     hqi_use_declared, &whole});
    hqi_lock_give(&timeline->lock);
    hqi_check_print();
}

static hq_status make_new(hq_queue *queue, size_t size, unsigned flags, hq_buffer **out) {
    HQI_TRY(hqi_buffer_allocate(queue->device, size, hqi_cache_capacity(size), flags, out));
    make_home(*out, queue);
    return HQ_OK;
}

static bool is_on_host(const hq_queue *queue, unsigned flags) {
    return queue->device->is_cpu || (flags & HQ_BUFFER_HOST);
}

__attribute__((noinline)) static hq_status obtain(hq_queue *queue, size_t size, unsigned flags,
                                                  hq_buffer **out) {
    hqi_cache_request request = {
        .size = size, .host = is_on_host(queue, flags), .timeline = &queue->timeline};
    hq_buffer *block = hqi_cache_take(queue->device, &request);
    if (!block)
        block = take_from_anyone(queue, &request);
    if (!block)
        return make_new(queue, size, flags, out);
    if (request.has_others || block->ordered || !is_alike(block, queue, size, flags)) {
        const hq_status status = refit(queue, &block, size, flags);
        if (status != HQ_OK) {
            const hqi_saved_error error = hqi_error_save();
            hq_buffer_release(block);
            if (status == HQ_ERR_STATE) /* a capture cannot wait for the block's users */
                return make_new(queue, size, flags, out);
            return hqi_error_restore(status, &error);
        }
    }
    *out = block;
    return HQ_OK;
}

hq_status hq_queue_alloc(hq_queue *queue, size_t size, unsigned flags, hq_buffer **out) {
    HQI_REQUIRE_OUT(out);
    HQI_REQUIRE(queue);
    HQI_REQUIRE_FLAGS(flags, hqi_allocation_flags(flags));
    HQI_TRY(hqi_allocation_check_size(size));
    HQI_TRY(hqi_device_check_process(queue->device));
    if (size == 0)
        return hqi_buffer_allocate(queue->device, 0, 0, flags, out);
    if (!(flags & HQ_BUFFER_ORDERED))
        *out =
            hqi_cache_take_again(queue->device, &queue->timeline, size, is_on_host(queue, flags));
    if (!*out)
        HQI_TRY(obtain(queue, size, flags, out));
    if (HQI_UNLIKELY(queue->timeline.strand))
        tell_checker(queue, *out);
    return HQ_OK;
}

hq_status hq_device_trim(hq_device *device) {
    HQI_REQUIRE(device);
    HQI_TRY(hqi_device_check_process(device));
    hqi_cache_trim(device);
    hqi_routes_close_idle(device);
    return HQ_OK;
}
