#include "memory/booking.h"

#include <stdlib.h>
#include <string.h>

enum { LOOK_BACK = 8, PRUNED_PER_USE = 2 };

static bool is_in_order(const hq_buffer *buffer, unsigned access) {
    return buffer->ordered && access != 0;
}

/* A temporary's last release covers all work of its home queue. */
bool hqi_use_needs_booking(const hqi_use *use, const hqi_timeline *timeline, bool on_stream) {
    if (is_in_order(use->buffer, use->access))
        return true;
    return hqi_buffer_is_temporary(use->buffer) ? use->buffer->home != timeline : on_stream;
}

static int by_address(const void *a, const void *b) {
    const uintptr_t left = (uintptr_t)((const hqi_booked *)a)->buffer;
    const uintptr_t right = (uintptr_t)((const hqi_booked *)b)->buffer;
    return (left > right) - (left < right);
}

static void sort_and_merge(hqi_booking *booking) {
    hqi_booked *booked = booking->booked;
    qsort(booked, booking->count, sizeof *booked, by_address);
    size_t last = 0;
    for (size_t i = 1; i < booking->count; i++) {
        if (booked[i].buffer == booked[last].buffer)
            booked[last].access |= booked[i].access;
        else
            booked[++last] = booked[i];
    }
    booking->count = last + 1;
}

hq_status hqi_booking_open(hqi_booking *booking, const hqi_timeline *timeline, const hqi_use *uses,
                           size_t use_count, bool on_stream) {
    booking->count = booking->dependency_count = 0;
    size_t count = 0;
    for (size_t i = 0; i < use_count; i++)
        count += hqi_use_needs_booking(&uses[i], timeline, on_stream);
    if (count == 0)
        return HQ_OK;
    booking->booked =
        count <= HQI_FEW_BOOKED ? booking->few_booked : malloc(count * sizeof(hqi_booked));
    if (!booking->booked)
        return HQI_OUT_OF_MEMORY("a list of buffers");
    for (size_t i = 0; i < use_count; i++) {
        if (hqi_use_needs_booking(&uses[i], timeline, on_stream))
            booking->booked[booking->count++] = (hqi_booked){uses[i].buffer, uses[i].access};
    }
    if (count > 1)
        sort_and_merge(booking);
    booking->timeline = timeline;
    booking->dependencies = booking->few_dependencies;
    booking->dependency_capacity = HQI_FEW_BOOKED;
    booking->dropped = NULL;
    return HQ_OK;
}

static bool grow_dependencies(hqi_booking *booking) {
    const size_t capacity = 2 * booking->dependency_capacity + 1;
    const bool few = booking->dependencies == booking->few_dependencies;
    hqi_dependency *grown = realloc(few ? NULL : booking->dependencies, capacity * sizeof *grown);
    if (!grown)
        return false;
    booking->dependencies =
        few ? memcpy(grown, booking->few_dependencies, sizeof booking->few_dependencies) : grown;
    booking->dependency_capacity = capacity;
    return true;
}

/* Within a span, a failure reaches all later points. */
static bool implies(const hqi_dependency *a, const hqi_dependency *b) {
    return a->span == b->span && a->point.count >= b->point.count && a->inherits >= b->inherits;
}

/* False without memory. */
static bool depend_on(hqi_booking *booking, const hqi_lease *lease, bool inherits) {
    const hqi_dependency added = {lease->end, lease->span, inherits};
    if (inherits ? lease->span == booking->timeline->given_span
                 : hqi_lease_timeline(lease) == booking->timeline)
        return true;
    for (size_t back = 1; back <= hqi_min(booking->dependency_count, LOOK_BACK); back++) {
        hqi_dependency *old = &booking->dependencies[booking->dependency_count - back];
        if (implies(&added, old))
            *old = added;
        if (implies(old, &added))
            return true;
    }
    if (booking->dependency_count == booking->dependency_capacity && !grow_dependencies(booking))
        return false;
    booking->dependencies[booking->dependency_count++] = added;
    return true;
}

static bool depend_on_reader(const hqi_lease *lease, void *booking) {
    return depend_on(booking, lease, false);
}

/* Readers follow the writer. So a writer who waits for them need not wait for that too, and a queue
 * that is among them has waited for it already. */
static bool find_dependencies(hqi_booking *booking, const hqi_booked *booked) {
    hqi_lease *const *leases = booked->buffer->leases;
    const hqi_lease *own = hqi_leases_find(leases[HQI_READERS], booking->timeline);
    const bool reads = booked->access & HQ_READ;
    const bool follows_writer =
        reads ? own && own->span == booking->timeline->given_span : leases[HQI_READERS] != NULL;
    if (leases[HQI_WRITER] && !follows_writer && !depend_on(booking, leases[HQI_WRITER], reads))
        return false;
    return !(booked->access & HQ_WRITE) ||
           !hqi_leases_visit(leases[HQI_READERS], depend_on_reader, booking);
}

hq_status hqi_booking_lock(hqi_booking *booking) {
    bool has_memory = true;
    for (size_t i = 0; i < booking->count; i++) {
        const hqi_booked *booked = &booking->booked[i];
        hq_buffer *buffer = booked->buffer;
        hqi_lock_take(&buffer->lock);
        hqi_happens_after(buffer->leases);
        /* Already now, as the work may start and release the buffer before it is entered. Relaxed:
         * the operation publishes it. */
        atomic_store_explicit(&buffer->has_leases, true, memory_order_relaxed);
        if (!buffer->spare)
            buffer->spare = malloc(sizeof *buffer->spare);
        has_memory = has_memory && buffer->spare &&
                     (!is_in_order(buffer, booked->access) || find_dependencies(booking, booked));
    }
    if (has_memory)
        return HQ_OK;
    hqi_booking_abandon(booking);
    return HQI_OUT_OF_MEMORY("a buffer's users");
}

static void add_lease(hqi_booking *booking, hq_buffer *buffer, hqi_role role, hqi_point end) {
    hqi_lease **set = &buffer->leases[role];
    hqi_lease *own = hqi_leases_find(*set, booking->timeline);
    if (own && own->end.source == end.source) {
        own->end.count = end.count;
        return;
    }
    if (role == HQI_WRITER)
        hqi_leases_drop(set, &booking->dropped);
    /* Ended leases keep their queues. So a set grows only where all on the way are pending. */
    for (size_t i = 0; i < PRUNED_PER_USE; i++) {
        hqi_lease *ended = hqi_leases_pop_ended(set, booking->timeline);
        if (!ended)
            break;
        hqi_happens_before(buffer->leases); /* for whoever would have waited for it */
        hqi_lease_drop(ended, &booking->dropped);
    }
    hqi_lease *lease = buffer->spare;
    buffer->spare = NULL;
    *lease = (hqi_lease){.end = hqi_point_retain(end), .span = booking->timeline->given_span};
    hqi_lease_drop(hqi_leases_add(set, lease), &booking->dropped);
}

void hqi_booking_commit(hqi_booking *booking, hqi_point end) {
    for (size_t i = 0; i < booking->count; i++) {
        const hqi_booked *booked = &booking->booked[i];
        hq_buffer *buffer = booked->buffer;
        const hqi_role role = !is_in_order(buffer, booked->access) ? HQI_KEEPERS
                              : booked->access & HQ_WRITE          ? HQI_WRITER
                                                                   : HQI_READERS;
        if (role == HQI_WRITER)
            hqi_leases_drop(&buffer->leases[HQI_READERS], &booking->dropped);
        add_lease(booking, buffer, role, end);
    }
    hqi_booking_abandon(booking);
}

void hqi_booking_abandon(hqi_booking *booking) {
    for (size_t i = 0; i < booking->count; i++)
        hqi_lock_give(&booking->booked[i].buffer->lock);
}

void hqi_booking_close(hqi_booking *booking) {
    if (booking->count == 0)
        return;
    hqi_leases_free(booking->dropped);
    if (booking->booked != booking->few_booked)
        free(booking->booked);
    if (booking->dependencies != booking->few_dependencies)
        free(booking->dependencies);
}

static bool list_end(const hqi_lease *lease, void *arg) {
    hqi_points *points = arg;
    if (!hqi_points_reserve(points, 1))
        return false;
    points->items[points->count++] = lease ? hqi_point_retain(lease->end) : (hqi_point){0};
    return true;
}

bool hqi_buffer_list_dependencies(hq_buffer *buffer, unsigned access, hqi_points *points) {
    hqi_lock_take(&buffer->lock);
    hqi_happens_after(buffer->leases);
    const bool listed =
        list_end(buffer->leases[HQI_WRITER], points) &&
        (!(access & HQ_WRITE) || !hqi_leases_visit(buffer->leases[HQI_READERS], list_end, points));
    hqi_lock_give(&buffer->lock);
    return listed;
}
