/* The host as a user of an ordered buffer. */
#include "memory/booking.h"
#include "queue/sync.h"

static hq_status await_all(hqi_sync *sync, const hqi_points *points) {
    for (size_t i = 0; i < points->count; i++) {
        if (hqi_point_needs_this_thread(points->items[i]))
            return hqi_sync_deadlock(sync, points->items[i]);
    }
    for (size_t i = 0; i < points->count; i++)
        HQI_TRY(hqi_sync_point(sync, points->items[i]));
    return HQ_OK;
}

hq_status hq_buffer_sync(hq_buffer *buffer, unsigned access, uint64_t timeout_ns) {
    HQI_REQUIRE(buffer);
    HQI_TRY(hqi_access_check(__func__, access));
    HQI_TRY(hqi_device_check_process(buffer->device));
    if (!buffer->ordered)
        return HQI_ERROR(HQ_ERR_STATE,
                         "%s: the buffer was made without HQ_BUFFER_ORDERED, and so does not know "
                         "its users; sync their queues or events",
                         __func__);
    hqi_sync sync = {.call = __func__, .timeout_ns = timeout_ns};
    hqi_points users = {0};
    hq_status status = hqi_buffer_list_dependencies(buffer, access, &users)
                           ? await_all(&sync, &users)
                           : HQI_OUT_OF_MEMORY("a buffer's users");
    if (status == HQ_OK && hqi_checking())
        hqi_host_synced(&buffer->shadow, access & HQ_WRITE, hqi_running_strand());
    if (status == HQ_OK && (access & HQ_READ))
        status = hqi_point_status(users.items[0]);
    hqi_points_clear(&users);
    return status;
}
