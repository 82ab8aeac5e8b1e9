/* Keeping a buffer for work that has not declared it. */
#include "memory/booking.h"
#include "queue/append.h"
#include "queue/never_block.h"

typedef struct {
    hqi_op op;
    hq_buffer *buffer; /* owned */
} keep_op;

static hqi_step step_keep(hqi_timeline *timeline, hqi_op *op, hqi_wakeups *wakeups) {
    (void)timeline;
    (void)wakeups;
    hq_buffer_release(((keep_op *)op)->buffer);
    return HQI_STEP_DONE;
}

/* Under the writers' lock, with no device work to outlive. */
static hq_status keep_by_reference(hq_queue *queue, hq_buffer *buffer) {
    static const hqi_op_type light = {sizeof(keep_op), HQI_OP_LIGHT, NULL, step_keep, 0};
    /* Any thread may take a light step, even one that must run none of the user's code. */
    static const hqi_op_type with_user_code = {sizeof(keep_op), HQI_OP_HOST,
                                               "has released an adopted buffer", step_keep, 0};
    HQI_TRY(hqi_queue_reserve(queue, 1, sizeof(keep_op), 0));
    ((keep_op *)hqi_timeline_slot(&queue->timeline))->buffer = hq_buffer_retain(buffer);
    hqi_timeline_append(&queue->timeline, buffer->release ? &with_user_code : &light,
                        sizeof(keep_op));
    return HQ_OK;
}

/* Under the writers' lock. Several in a row share one mark. */
static hq_status keep_by_lease(hq_queue *queue, hqi_booking *booking) {
    const bool marks = hqi_queue_needs_mark(queue);
    if (hqi_queue_refuses_to_stay(queue))
        HQI_TRY(hqi_never_block_check(queue, marks));
    HQI_TRY(hqi_queue_reserve(queue, 0, 0, marks));
    HQI_TRY(hqi_booking_lock(booking));
    hqi_booking_commit(booking, hqi_queue_tail(queue, HQI_NATIVE_PLAIN));
    queue->last_mark_unused |= marks;
    return HQ_OK;
}

hq_status hq_queue_keep(hq_queue *queue, hq_buffer *buffer) {
    HQI_REQUIRE(queue);
    HQI_REQUIRE(buffer);
    hqi_booking booking;
    HQI_TRY(hqi_booking_open(&booking, &queue->timeline, &(hqi_use){.buffer = buffer}, 1, true));
    HQI_TRY(hqi_queue_lock(queue));
    hq_status status = HQ_OK;
    if (!hqi_buffer_is_temporary(buffer) && !hqi_queue_needs_drain(queue))
        status = keep_by_reference(queue, buffer);
    else if (booking.count > 0)
        status = keep_by_lease(queue, &booking);
    hqi_queue_end_call(queue, status);
    hqi_booking_close(&booking);
    return status;
}
