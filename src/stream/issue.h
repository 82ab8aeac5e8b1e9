/* Making and issuing marks. See stream.h. */
#pragma once

#include "stream/mark.h"

enum { HQI_MARK_SIZE = HQI_OP_SIZE(sizeof(void *)) };

/* NULL without memory. */
hqi_mark *hqi_mark_create(hqi_stream *stream);

/* Under the writers' lock. The caller keeps its reference. */
void hqi_mark_append(hqi_timeline *timeline, hqi_mark *mark);

/* Makes an owned point of an event that was recorded elsewhere. */
hq_status hqi_mark_wrap(hq_device *device, void *native, bool timing, hqi_point *out);
