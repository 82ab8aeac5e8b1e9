/* Making and issuing marks. See stream.h. */
#pragma once

#include "stream/stream.h"

enum { HQI_MARK_SIZE = 2 * sizeof(hqi_op) };

/* NULL without memory. */
hqi_mark *hqi_mark_create(hqi_stream *stream);

/* Under the writers' lock. The caller keeps its reference. */
void hqi_mark_append(hqi_timeline *timeline, hqi_mark *mark);

/* Makes an owned point of an event that was recorded elsewhere. */
hq_status hqi_mark_wrap(hq_device *device, void *native, bool timing, hqi_point *out);

/* NULL if the point is not a mark's. */
hqi_mark *hqi_mark_of(hqi_point point);

static inline hqi_point hqi_mark_point(hqi_mark *mark) {
    return (hqi_point){&mark->source, mark->position.count};
}

/* Whether both are timed by the clock of one device. They must be complete. */
bool hqi_marks_share_clock(const hqi_mark *a, const hqi_mark *b);
