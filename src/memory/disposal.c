#include "memory/disposal.h"

#include "dev/janitor.h"
#include "thread/thread.h"

#include <stdlib.h>

static void free_memory(hq_buffer *buffer) {
    hq_device *device = buffer->device;
    void (*const release)(void *arg) = buffer->release;
    void *const release_arg = buffer->release_arg;
    hq_backend_memory memory = buffer->memory;
    memory.native = buffer->allocation;
    hqi_happens_after(buffer);
    hqi_happens_after(buffer->leases);
    if (hqi_checking()) /* before another buffer can have the address */
        hqi_shadow_forget(&buffer->shadow);
    if (buffer->capacity && device->is_cpu)
        free(memory.native);
    else if (buffer->capacity)
        HQI_CALL_VOID(device, memory_free, &device->site, &memory);
    hqi_buffer_destroy(buffer);
    if (release && !(hqi_exiting() && hqi_thread_is_ours))
        release(release_arg);
}

static void free_as_janitor(hqi_job *job, hqi_list *released) {
    (void)released;
    hq_buffer *buffer = HQI_OWNER(job, hq_buffer, job);
    hq_device *device = buffer->device;
    free_memory(buffer);
    atomic_fetch_sub(&device->frees_under_way, 1);
}

static void hand_to_janitor(hq_buffer *buffer) {
    atomic_fetch_add(&buffer->device->frees_under_way, 1);
    hqi_happens_before(buffer);
    buffer->job.run = free_as_janitor;
    hqi_janitor_add(buffer->device, &buffer->job);
}

/* Makes `awaited` the end of another lease. False if there is none. The lock is for a temporary,
 * whose pending tasks may still give work that uses it. */
static bool take_next_end(hq_buffer *buffer) {
    hqi_lease *lease = NULL;
    hqi_point_release(buffer->awaited);
    buffer->awaited = buffer->home_end;
    buffer->home_end = (hqi_point){0};
    hqi_lock_take(&buffer->lock);
    for (size_t role = 0; role < HQI_ROLES && !buffer->awaited.source; role++) {
        if (buffer->leases[role]) {
            lease = hqi_leases_pop(&buffer->leases[role]);
            buffer->awaited = lease->end;
        }
    }
    hqi_lock_give(&buffer->lock);
    free(lease);
    return buffer->awaited.source != NULL;
}

/* Host work that held a reference is over, even if its queue has yet to count it. A temporary's
 * work may have ended unseen, while an allocation needs its memory now. */
static bool has_to_wait(const hq_buffer *buffer, bool polls) {
    if (!hqi_buffer_is_temporary(buffer))
        return hqi_mark_of(buffer->awaited) && !hqi_point_is_complete(buffer->awaited);
    return !(polls ? hqi_point_poll(buffer->awaited) : hqi_point_is_complete(buffer->awaited));
}

/* False if a lease is left, whose end then fires the buffer's waiter. */
static bool end_leases(hq_buffer *buffer, bool polls, hqi_wakeups *wakeups) {
    while (take_next_end(buffer)) {
        if (has_to_wait(buffer, polls)) {
            hqi_happens_before(buffer); /* another thread goes on from here */
            hqi_point_watch(buffer->awaited, &buffer->waiter, wakeups);
            return false;
        }
    }
    return true;
}

/* Often on a poller, which must not stop even for a large free of host memory. */
static void look_again(hqi_follow_up *follow_up, hqi_wakeups *wakeups) {
    hq_buffer *buffer = HQI_OWNER(follow_up, hq_buffer, follow_up);
    hq_device *device = buffer->device;
    if (end_leases(buffer, false, wakeups)) {
        if (buffer->capacity || buffer->release)
            hand_to_janitor(buffer);
        else
            hqi_buffer_destroy(buffer);
    }
    atomic_fetch_sub(&device->frees_under_way, 1);
}

/* The free counts as under way from here, as the user may see the work end before it starts. */
static void lease_ended(hqi_waiter *waiter, hqi_wakeups *wakeups) {
    hq_buffer *buffer = HQI_OWNER(waiter, hq_buffer, waiter);
    atomic_fetch_add(&buffer->device->frees_under_way, 1);
    buffer->follow_up.run = look_again;
    hqi_wakeups_follow(wakeups, &buffer->follow_up);
}

void hqi_buffer_dispose(hq_buffer *buffer) {
    hqi_wakeups wakeups = {0};
    buffer->waiter.fire = lease_ended;
    if (!end_leases(buffer, true, &wakeups))
        hqi_wakeups_flush(&wakeups);
    else if (buffer->capacity && !buffer->device->is_cpu)
        hand_to_janitor(buffer);
    else
        free_memory(buffer);
}
