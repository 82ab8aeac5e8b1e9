/* Loading a vendor's runtime. It is never unloaded. */
#pragma once

#include "base/error.h"

typedef struct hqi_symbol {
    const char *name;
    void *slot; /* the function pointer to fill in */
    bool optional;
} hqi_symbol;

typedef struct hqi_library {
    /* Both end with NULL. A loaded file whose name starts with a stem is preferred to `files`: a
     * second copy would be a second runtime, which knows nothing of the user's handles. */
    const char *const *stems;
    const char *const *files;
    const hqi_symbol *symbols;
    size_t symbol_count;
    /* Optional. If the loader knows none of the files, they are looked for in `lib` under the
     * folder that this variable names, and then under `home`. */
    const char *home_variable;
    const char *home;
} hqi_library;

/* HQ_ERR_NO_DEVICE names what was looked for. */
hq_status hqi_library_load(const hqi_library *library);

/* For a `stream_check`. */
static inline hq_status hqi_refuse_capturing_stream(void) {
    return HQI_ERROR(HQ_ERR_STATE, "the stream is being captured into a graph, where nothing runs; "
                                   "end the capture before this call");
}

/* A back end lists its calls once, as X(member, function, need), and expands the list twice: into
 * the members of `api`, typed by the function's declaration, and into its symbols. The function's
 * name is expanded first, so a header's version suffix is honoured. */
#define HQI_NEEDED false
#define HQI_OPTIONAL true
#define HQI_API_MEMBER(member, function, need) __typeof__(function) *(member);
#define HQI_API_SYMBOL(member, function, need) {HQI_API_NAME(function), &api.member, need},
#define HQI_API_NAME(function) #function
