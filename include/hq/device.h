/** @file
 * Finding devices, and ordering all the queues of one. */
#ifndef HQ_DEVICE_H
#define HQ_DEVICE_H

#include <hq/status.h>

#ifdef __cplusplus
extern "C" {
#endif

/** Opens `BACKEND` or `BACKEND:INDEX`; letter case and surrounding spaces do not matter.
 * NULL or "auto" means `$HQ_DEVICE`, else the first accelerator, else "cpu". "cpu:0" to "cpu:63"
 * are separate devices on the same workers and load no vendor runtime. One name always gives one
 * pointer.
 * @return HQ_ERR_INVALID for a malformed or unknown name; HQ_ERR_NO_DEVICE with the reason. */
HQ_API hq_status hq_device_open(const char *name, hq_device **out);

/** How many devices hq_device_at() lists. Loads every vendor runtime, but creates no context. */
HQ_API size_t hq_device_count(void);

/** Lists "cpu:0", then each back end's devices. Creates no context. */
HQ_API hq_status hq_device_at(size_t index, hq_device **out);

/** The name of each known back end, present or not, in listing order; NULL past the last. */
HQ_API const char *hq_backend_name(size_t index);

/** The full name, such as "cuda:0"; "" for NULL. */
HQ_API const char *hq_device_name(const hq_device *device);

/** The back end's name, such as "cuda"; "" for NULL. */
HQ_API const char *hq_device_backend(const hq_device *device);

/** The vendor's product name; "" for NULL. */
HQ_API const char *hq_device_model(const hq_device *device);

/** HQ_OK, or the fault that has ruined the device's context, with the vendor's code. From then on
 * hq_queue_recover(), hq_queue_query(), hq_queue_sync() and hq_device_sync() never succeed on the
 * device. Asks the driver, and waits for no work. Since 1.1. */
HQ_API hq_status hq_device_status(hq_device *device);

/** Makes every queue that the device has now wait for the event's current recording: all of them,
 * or on error none. */
HQ_API hq_status hq_device_wait_event(hq_device *device, hq_event *event);

/** All work given so far to any of the device's queues ends before any later work on them starts.
 * Covers released queues that still have work. A failure before the barrier fails every queue.
 * So does a released queue's that no call has returned and no earlier barrier has passed on. */
HQ_API hq_status hq_device_barrier(hq_device *device);

/** Waits for all work given so far, released queues included.
 * @return The failure of any failed queue. That of a released queue is returned once, unless
 * another call already has. HQ_ERR_DEADLOCK from one of the device's own tasks. */
HQ_API hq_status hq_device_sync(hq_device *device, uint64_t timeout_ns);

#ifdef __cplusplus
}
#endif

#endif
