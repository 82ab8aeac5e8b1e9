/** @file
 * Vendor handles, in both directions. hq never frees what it wraps. Where nothing native
 * exists, as on a CPU device, these calls give HQ_ERR_UNSUPPORTED.
 *
 * A queue whose stream the user holds is **shared** from then on. Work put straight on the stream
 * is ordered with hq's, and queries, records and syncs see it. The price: hq can hold nothing
 * back, so a host task, a recover, a copy through the host, or a wait that the vendor cannot
 * express blocks the caller until it is done. A call that would then wait for its own thread gives
 * HQ_ERR_DEADLOCK. While the stream is being captured into a graph,
 * calls on the queue give HQ_ERR_STATE. */
#ifndef HQ_NATIVE_H
#define HQ_NATIVE_H

#include <hq/status.h>

#ifdef __cplusplus
extern "C" {
#endif

/** The device's context (`CUcontext`, `cl_context`, ...), valid until hq_shutdown(). */
HQ_API hq_status hq_device_native(hq_device *device, void **out);

/** Waits until nothing is held back, makes the queue shared and gives its stream
 * (`cudaStream_t`, `cl_command_queue`, ...), valid until the queue's last release. */
HQ_API hq_status hq_queue_native(hq_queue *queue, void **out);

/** Makes a shared queue of `stream`; NULL means the vendor's default stream, where there is one.
 * The stream must live until the queue is released and hq has seen its work end. */
HQ_API hq_status hq_queue_wrap(hq_device *device, void *stream, unsigned flags, hq_queue **out);

/** The current recording's native event, valid until the next record, reset or the last release.
 * @return HQ_ERR_STATE without a recording; HQ_NOT_READY while the record is held back. */
HQ_API hq_status hq_event_native(hq_event *event, void **out);

/** Adopts a native event that was recorded elsewhere as the new event's recording. It must live,
 * and not be recorded again, until hq has seen it complete. */
HQ_API hq_status hq_event_wrap(hq_device *device, void *native, unsigned flags, hq_event **out);

#ifdef __cplusplus
}
#endif

#endif
