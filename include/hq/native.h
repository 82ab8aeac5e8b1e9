/** @file
 * Vendor handles, in both directions. hq never frees what it wraps. Where nothing native
 * exists, as on a CPU device, these calls give HQ_ERR_UNSUPPORTED.
 *
 * A queue whose stream the user holds is **shared** from then on. Work put straight on the stream
 * is ordered with hq's, and queries, records and syncs see it. The price: hq can hold nothing
 * back, so a host task, a recover, a copy through the host, or a wait that the vendor cannot
 * express blocks the caller until it is done. A call that would then wait for its own thread gives
 * HQ_ERR_DEADLOCK.
 *
 * While a shared stream is being **captured** into a CUDA or HIP graph, records, waits, launches,
 * copies and fills become part of the graph, and return the queue's failure if it has one. A shared
 * queue that waits for a captured recording joins the capture. The caller keeps the graph's buffers
 * alive. What cannot be captured gives HQ_ERR_STATE and leaves the capture intact. On HIP, sync the
 * queue before you begin the capture, or hq's query of its earlier work may spoil that. */
#ifndef HQ_NATIVE_H
#define HQ_NATIVE_H

#include <hq/status.h>

#ifdef __cplusplus
extern "C" {
#endif

/** The device's context (`CUcontext`, `cl_context`, ...), valid until hq_shutdown(). */
HQ_API hq_status hq_device_native(hq_device *device, void **out);

/** Makes a device of the application's own context: for "opencl" a `cl_context` and one of its
 * `cl_device_id`s, for "cuda" a `CUcontext` and NULL. The same arguments give the same device, and
 * the context of a listed device gives that one. Any other is not listed, and cannot be opened by
 * its name. A `CUcontext` must live until hq_shutdown(); a `cl_context` is retained until then.
 * Since 1.1.
 * @return HQ_ERR_INVALID for an unknown back end or a context that is not its vendor's;
 * HQ_ERR_UNSUPPORTED for a back end that takes none; HQ_ERR_LIMIT beyond some 400 devices. */
HQ_API hq_status hq_device_wrap(const char *backend, void *context, void *native_device,
                                hq_device **out);

/** Waits until nothing is held back, makes the queue shared and gives its stream
 * (`cudaStream_t`, `cl_command_queue`, ...), valid until the queue's last release. */
HQ_API hq_status hq_queue_native(hq_queue *queue, void **out);

/** Makes a shared queue of `stream`; NULL means the vendor's default stream, where there is one.
 * The stream must live until the queue is released and hq has seen its work end. */
HQ_API hq_status hq_queue_wrap(hq_device *device, void *stream, unsigned flags, hq_queue **out);

/** Records the caller's own event, of the queue's device, in queue order; also on a failed queue,
 * since a vendor's event carries no status. A shared queue has made the vendor's call on return.
 * Another may hold it back like any work: until then the event must live, and stands for its
 * previous record. Since 1.1.
 * @return HQ_ERR_UNSUPPORTED where an event cannot be recorded again, as on OpenCL. */
HQ_API hq_status hq_queue_record_native(hq_queue *queue, void *native_event);

/** The current recording's native event, valid until the next record, reset or the last release.
 * @return HQ_ERR_STATE without a recording; HQ_NOT_READY while the record is held back. */
HQ_API hq_status hq_event_native(hq_event *event, void **out);

/** Adopts a native event that was recorded elsewhere as the new event's recording. It must live,
 * and not be recorded again, until hq has seen it complete. hq queries it, so the record must not
 * be part of a graph capture. */
HQ_API hq_status hq_event_wrap(hq_device *device, void *native, unsigned flags, hq_event **out);

#ifdef __cplusplus
}
#endif

#endif
