/* Recording the user's own event. */
#include "queue/native_event.h"
#include "queue/submit.h"

#include <hq/native.h>

hq_status hq_queue_record_native(hq_queue *queue, void *native_event) {
    HQI_REQUIRE(queue);
    HQI_TRY(hqi_device_require_native(queue->device, "event"));
    if (!hqi_stream_table(queue->stream)->event_create || queue->stream->site.max_events == 0)
        return HQI_ERROR(HQ_ERR_UNSUPPORTED,
                         "%s has no events that are made first and recorded later; use "
                         "hq_event_record and hq_event_native",
                         queue->device->name);
    HQI_REQUIRE(native_event);
    const hqi_work work = {.type = &hqi_native_record_type,
                           .size = hqi_native_record_type.size,
                           .name = "native record"};
    hqi_submission submission;
    HQI_TRY(hqi_submit_begin(queue, &submission, work));
    hqi_native_event_write(queue, native_event);
    return hqi_submit_commit(queue, &submission);
}
