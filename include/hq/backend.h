/** @file
 * Adding a device type: a table of vendor calls with no scheduling in it.
 *
 * hq gives a stream only work whose dependencies the runtime already holds, never waits for an
 * event that was not recorded, and reuses an event only once it is complete. Entries are called
 * from any thread, between `enter` and `leave`. An entry that fails returns hq_backend_fail(). */
#ifndef HQ_BACKEND_H
#define HQ_BACKEND_H

#include <hq/status.h>

#ifdef __cplusplus
extern "C" {
#endif

/** Traits of a device or stream, for hq_backend_site::traits. */
enum {
    HQ_BACKEND_CROSS_DEVICE_WAIT = 1, /**< Streams take other devices' events and pinned memory. */
    HQ_BACKEND_PAGEABLE_ASYNC = 2,    /**< `copy_async` never blocks, even on unpinned memory. */
    HQ_BACKEND_NO_ASYNC_COPY = 4,     /**< This runtime lacks what `copy_async` needs. */
    HQ_BACKEND_HOST_CLOCK = 8,        /**< `event_elapsed` does not work here. */
    HQ_BACKEND_FAULTS_ONCE = 16,      /**< Asking again about a faulted stream reads as success. */
    HQ_BACKEND_SYNC_SPINS = 32, /**< `event_sync` may not sleep here, so hq polls `event_query`. */
    /** A stream's events must not be asked about while `stream_check` refuses it, nor asked about
     * or waited for once it is gone. Since 1.1. */
    HQ_BACKEND_BLIND_IN_CAPTURE = 64,
    /** The context is the application's; see `context_adopt`. Since 1.1. */
    HQ_BACKEND_ADOPTED = 128
};

/** Where a call takes place. `open` fills in the device's; each stream starts with a copy. */
typedef struct hq_backend_site {
    unsigned index;        /**< The device's index within the back end. */
    unsigned traits;       /**< HQ_BACKEND_* bits. Initially 0. */
    void *context;         /**< What hq_device_native() gives, if not NULL. */
    void *stream;          /**< The stream, for stream, event-record and transfer entries. */
    size_t max_events;     /**< Events that may exist at once. Initially SIZE_MAX; may be 0. */
    size_t copy_alignment; /**< What `copy_async` needs of both addresses. Initially 1. */
} hq_backend_site;

/** One allocation. */
typedef struct hq_backend_memory {
    void *native; /**< What hq_buffer_native() gives; for host memory, its address. */
    void *owner;  /**< Anything else that `memory_free` needs. */
    bool host;    /**< Pinned host memory, as opposed to device memory. */
} hq_backend_memory;

/** One end of a copy or a fill. At least one end of a copy is device memory. */
typedef struct hq_backend_place {
    void *native;  /**< A host address or a device allocation. */
    size_t offset; /**< Bytes from there. */
    bool host;     /**< Which of the two it is. */
} hq_backend_place;

/** The place as one address, for host memory and for runtimes whose allocations are addresses. */
static inline char *hq_backend_address(hq_backend_place place) {
    return (char *)place.native + place.offset;
}

/** Copies `size` bytes, never 0. */
typedef hq_status (*hq_backend_copy_fn)(const hq_backend_site *site, hq_backend_place dst,
                                        hq_backend_place src, size_t size);

/** The shape of a 2-D copy, in bytes. Both pitches are at least the width. Since 1.1. */
typedef struct hq_backend_rect {
    size_t width;     /**< Of a row; never 0. */
    size_t rows;      /**< At least 2. */
    size_t dst_pitch; /**< From the start of one row of the destination to that of the next. */
    size_t src_pitch; /**< Likewise for the source. */
    bool with_peer;   /**< One end is memory of another device; see `peer_enable`. */
} hq_backend_rect;

/** The table. Entries are required unless marked; hq covers for a missing optional one. */
typedef struct hq_backend {
    size_t size;      /**< `sizeof(hq_backend)`, which versions the table. */
    const char *name; /**< Up to 15 lower-case letters, digits and underscores; a letter first. */

    /** Finds the runtime and counts its devices, creating no context. HQ_ERR_NO_DEVICE says what
     * was looked for. Not bracketed by `enter`, like the four entries that follow. */
    hq_status (*load)(unsigned *device_count);
    /** Optional. Undoes `load` at hq_shutdown(), once every device is closed. */
    void (*unload)(void);
    /** Optional. Writes the product name, creating no context. */
    void (*describe)(unsigned index, char *model, size_t size);
    /** Prepares device `site->index` and fills in the rest of `site`. */
    hq_status (*open)(hq_backend_site *site);
    /** Optional. Undoes `open` at hq_shutdown(), if nothing of the device is left. */
    void (*close)(const hq_backend_site *site);

    /** Optional. Makes the device current on this thread; `saved` goes to `leave`. */
    hq_status (*enter)(const hq_backend_site *site, uintptr_t *saved);
    /** Required with `enter`. Restores what was current before. */
    void (*leave)(const hq_backend_site *site, uintptr_t saved);

    /** Creates an in-order stream and stores it in `site->stream`. */
    hq_status (*stream_create)(hq_backend_site *site, bool high_priority);
    /** Destroys a stream that has no work left. May block. */
    void (*stream_destroy)(const hq_backend_site *site);
    /** Waits for the stream's work and reports its faults. */
    hq_status (*stream_sync)(const hq_backend_site *site);
    /** Optional. HQ_OK if the stream is idle, else HQ_NOT_READY. Never blocks. */
    hq_status (*stream_query)(const hq_backend_site *site);
    /** Optional. Starts what a launch function has enqueued. */
    hq_status (*stream_flush)(const hq_backend_site *site);
    /** Optional. Vets a user's `site->stream`, and may adjust `site` for it. Runs in the user's own
     * context, not bracketed by `enter`. */
    hq_status (*stream_adopt)(hq_backend_site *site);
    /** Optional. Whether a shared stream can take work now. */
    hq_status (*stream_check)(const hq_backend_site *site);
    /** Optional. Makes the stream's later work wait for a recorded event. After any error, hq waits
     * on the host instead. */
    hq_status (*stream_wait)(const hq_backend_site *site, void *event);

    /** Optional. Creates an event that hq pools. Without it, each record makes its own. */
    hq_status (*event_create)(const hq_backend_site *site, bool timing, void **event);
    /** Destroys an event that is complete or was never recorded. */
    void (*event_destroy)(const hq_backend_site *site, void *event);
    /** Records `*event` on the stream; without `event_create`, stores a new event there. */
    hq_status (*event_record)(const hq_backend_site *site, void **event);
    /** HQ_OK, HQ_NOT_READY or a fault; never blocks. HQ_ERR_UNSUPPORTED, with no message, leaves
     * the answer to `event_sync`, or without one that sleeps, to `stream_sync`. Optional if
     * `event_sync` exists. `site->stream` is NULL for a wrapped event. */
    hq_status (*event_query)(const hq_backend_site *site, void *event);
    /** Sleeps until the event is complete. Optional if `event_query` exists; leave it out if the
     * vendor's call spins. Several threads may be in it for one event. */
    hq_status (*event_sync)(const hq_backend_site *site, void *event);
    /** Optional. The time between two complete timing events. */
    hq_status (*event_elapsed)(const hq_backend_site *site, void *start, void *stop,
                               double *milliseconds);

    /** Allocates `size` bytes, never 0, of the kind that `memory->host` says. */
    hq_status (*memory_alloc)(const hq_backend_site *site, size_t size, hq_backend_memory *memory);
    /** Frees memory that no hq work uses any more. May block. */
    void (*memory_free)(const hq_backend_site *site, const hq_backend_memory *memory);
    /** Copies before it returns; the stream is idle. Optional if `copy_async` always works. */
    hq_backend_copy_fn copy;
    /** Optional. Enqueues a copy on the stream. */
    hq_backend_copy_fn copy_async;
    /** Optional. Enqueues a fill of device memory on the stream. */
    hq_status (*fill_async)(const hq_backend_site *site, hq_backend_place dst, uint8_t value,
                            size_t size);

    /* Since 1.1. */

    /** Optional. Like `event_create`, for an event on which `event_sync` sleeps although the device
     * has HQ_BACKEND_SYNC_SPINS. */
    hq_status (*event_create_sleeping)(const hq_backend_site *site, bool timing, void **event);
    /** Optional. Enqueues a 2-D copy, whose ends share no byte and need not keep to
     * `copy_alignment`. After HQ_ERR_UNSUPPORTED, with nothing enqueued and no message, hq copies
     * row by row. */
    hq_status (*copy_2d_async)(const hq_backend_site *site, hq_backend_place dst,
                               hq_backend_place src, const hq_backend_rect *rect);
    /** Optional. Lets this device's copy entries take, as one end, memory of `peer`, another open
     * device of the back end, until either is closed. May be called again. HQ_ERR_UNSUPPORTED, with
     * no message, says that the two have no such path. */
    hq_status (*peer_enable)(const hq_backend_site *site, const hq_backend_site *peer);
    /** Optional, for a runtime whose copy between devices takes no stream. Copies from this
     * device's memory to that of `peer` before it returns. After HQ_ERR_UNSUPPORTED, with no
     * message, hq goes through the host. */
    hq_status (*copy_to_peer)(const hq_backend_site *site, const hq_backend_site *peer,
                              hq_backend_place dst, hq_backend_place src, size_t size);
    /** Optional, with `event_create` and `stream_wait`. For a stream that `stream_check` refuses:
     * stores the number of the graph capture that it is in, which is unique in the process. Gives
     * HQ_NOT_READY if it is in none. hq then records, waits, copies and fills in that capture. */
    hq_status (*stream_capture)(const hq_backend_site *site, uint64_t *capture);
    /** Optional. Like `open`, for hq_device_wrap(): vets the application's `site->context` and
     * `native_device`, sets `site->index` for `describe`, and adds to the traits. These start as
     * HQ_BACKEND_ADOPTED, by which `close` knows the site. If the context is the one that `open`
     * gives for device `site->index`, it clears that bit and opens nothing. */
    hq_status (*context_adopt)(hq_backend_site *site, void *native_device);
    /** Optional. Vets `size` bytes of the application's device memory before hq wraps them. */
    hq_status (*memory_adopt)(const hq_backend_site *site, void *native, size_t size);
    /** Optional. Whether an error code may mean a ruined context. hq takes it for ruined once a
     * new stream gives such a code too. Not bracketed by `enter`. */
    bool (*fault_lasts)(int code);
} hq_backend;

/** Copies the table and its name, and adds its devices to the end of the list.
 * @return HQ_ERR_INVALID for a duplicate or malformed name, a missing required entry or an unknown
 * size; HQ_ERR_LIMIT beyond 32 back ends. */
HQ_API hq_status hq_backend_register(const hq_backend *backend);

/** Sets this thread's last error and code, and returns `status`. */
HQ_API hq_status hq_backend_fail(hq_status status, int code, const char *format, ...)
    __attribute__((format(printf, 3, 4)));

#ifdef __cplusplus
}
#endif

#endif
