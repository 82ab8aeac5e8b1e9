/* A point on a timeline that notes the host's time when it is passed. */
#pragma once

#include "order/timeline.h"

enum { HQI_STAMP_SIZE = HQI_OP_SIZE(sizeof(void *)) };

/* NULL without memory. */
hqi_source *hqi_stamp_create(hqi_timeline *timeline);

/* Under the writers' lock. The caller keeps its reference. */
void hqi_stamp_append(hqi_timeline *timeline, hqi_source *source);
