/* The trace's memory: a fixed arena that threads fill block by block, without a lock. */
#pragma once

#include "base/util.h"

typedef enum hqi_trace_kind {
    HQI_TRACE_PROCESS,   /* names process `track` */
    HQI_TRACE_TRACK,     /* names a track and puts it in process `id`; the latest name wins */
    HQI_TRACE_WORK,      /* a slice */
    HQI_TRACE_FAILED,    /* a slice of work that failed */
    HQI_TRACE_RECORDING, /* recording `id` completed */
    HQI_TRACE_WAIT       /* a slice spent waiting for recording `id`, or 0 */
} hqi_trace_kind;

typedef struct hqi_trace_entry {
    hqi_trace_kind kind;
    uint32_t track;
    uint64_t id;
    uint64_t start_ns; /* on uv_hrtime's clock */
    uint64_t end_ns;
} hqi_trace_entry;

typedef struct hqi_trace_record {
    hqi_trace_entry entry;
    char name[]; /* NUL-terminated */
} hqi_trace_record;

typedef struct hqi_trace_cursor {
    size_t block;  /* in bytes from the start of the arena */
    size_t offset; /* in bytes from its first record */
} hqi_trace_cursor;

bool hqi_trace_log_open(void);

/* The rest is for use while tracing. Names are copied. */
void hqi_trace_add(hqi_trace_entry entry, const char *name);

/* A new non-zero number for a track or a recording. */
uint64_t hqi_trace_new_id(void);

/* The calling thread's track in the "host" process. */
uint32_t hqi_trace_thread_track(void);

/* Walks the records from a zeroed cursor; NULL at the end. Safe while others add more. */
const hqi_trace_record *hqi_trace_log_next(hqi_trace_cursor *cursor);

uint64_t hqi_trace_log_dropped(void);
