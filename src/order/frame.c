#include "order/frame.h"

_Thread_local hqi_frame *hqi_top_frame;
atomic_size_t hqi_claimed_timelines;
