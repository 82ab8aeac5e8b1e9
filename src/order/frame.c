#include "order/frame.h"

#include <stdlib.h>

_Thread_local hqi_frame *hqi_top_frame;
atomic_size_t hqi_claimed_timelines;

void hqi_frame_drop_excuse(hqi_frame *frame) {
    hqi_excuse *excuse = frame->excuse;
    frame->excuse = NULL;
    if (excuse)
        hqi_attachment_destroy(&excuse->attachment);
    free(excuse);
}
