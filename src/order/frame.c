#include "order/frame.h"

_Thread_local hqi_frame *hqi_top_frame;
