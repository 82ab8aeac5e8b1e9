#include "stream/stream.h"

#include "dev/event_pool.h"
#include "dev/janitor.h"
#include "dev/opening.h"
#include "thread/venues.h"

#include <stdlib.h>

static hq_status open_native(hqi_stream *stream, hqi_stream_origin origin, void *wrapped) {
    const hq_backend *table = hqi_stream_table(stream);
    hq_status status = HQ_OK;
    if (origin == HQI_STREAM_WRAPPED) {
        stream->site.stream = wrapped;
        if (table->stream_adopt)
            HQI_TRY(table->stream_adopt(&stream->site));
        status = hqi_stream_check(stream);
    } else if (origin != HQI_STREAM_NONE) {
        HQI_CALL(status, stream->device, stream_create, &stream->site, origin == HQI_STREAM_URGENT);
        stream->owned = status == HQ_OK;
    }
    return status;
}

hq_status hqi_stream_create(hq_device *device, hqi_stream_origin origin, void *wrapped,
                            hqi_stream **out) {
    HQI_TRY(hqi_threads_ready());
    HQI_TRY(hqi_device_use(device));
    hqi_stream *stream = malloc(sizeof *stream);
    if (!stream) {
        hqi_device_unuse(device);
        return HQI_OUT_OF_MEMORY("a stream");
    }
    HQI_UNSEEN(*stream = (hqi_stream){.refs = 1, .device = device, .site = device->site});
    hqi_progress_init(&stream->completed);
    uv_mutex_init(&stream->observer);
    uv_mutex_init(&stream->custody);
    const hq_status status = open_native(stream, origin, wrapped);
    if (status == HQ_OK)
        *out = stream;
    else
        hqi_stream_release(stream);
    return status;
}

static void destroy(hqi_job *job, hqi_list *released) {
    (void)released;
    hqi_stream *stream = HQI_OWNER(job, hqi_stream, job);
    hqi_event_pool_give(stream->device, HQI_NATIVE_TIMING, stream->anchor);
    if (stream->owned)
        HQI_CALL_VOID(stream->device, stream_destroy, &stream->site);
    hqi_points_clear(&stream->waits);
    hqi_failure_release(atomic_load(&stream->fault));
    hqi_device_unuse(stream->device);
    uv_mutex_destroy(&stream->observer);
    uv_mutex_destroy(&stream->custody);
    free(stream);
}

void hqi_stream_release(hqi_stream *stream) {
    if (!hqi_refs_drop(&stream->refs))
        return;
    stream->job = (hqi_job){.run = destroy};
    if (stream->owned)
        hqi_janitor_add(stream->device, &stream->job);
    else
        destroy(&stream->job, NULL);
}

void hqi_stream_begin_watch(hqi_stream *stream) {
    hqi_refs_add(&stream->refs, 1);
    atomic_fetch_add(&stream->device->watched_streams, 1);
}

void hqi_stream_end_watch(hqi_stream *stream) {
    hq_device *device = stream->device;
    hqi_stream_release(stream);
    atomic_fetch_sub(&device->watched_streams, 1);
}

hq_status hqi_stream_check(hqi_stream *stream) {
    hq_status status = HQ_OK;
    if (hqi_stream_table(stream)->stream_check)
        HQI_CALL(status, stream->device, stream_check, &stream->site);
    return status;
}

bool hqi_stream_is_blind(hqi_stream *stream) {
    return (stream->site.traits & HQ_BACKEND_BLIND_IN_CAPTURE) && stream->site.stream &&
           hqi_stream_check(stream) == HQ_ERR_STATE;
}

/* An observer that has just found the stream in no capture must finish its question first. */
hq_status hqi_stream_wait_for_captured(hqi_stream *stream, void *event) {
    const bool may_blind = stream->site.traits & HQ_BACKEND_BLIND_IN_CAPTURE;
    hq_status status = HQ_OK;
    if (may_blind)
        uv_mutex_lock(&stream->observer);
    HQI_CALL(status, stream->device, stream_wait, &stream->site, event);
    if (may_blind)
        uv_mutex_unlock(&stream->observer);
    return status;
}

void hqi_stream_clear_fault(hqi_stream *stream) {
    hqi_failure_release(atomic_exchange(&stream->fault, NULL));
}
