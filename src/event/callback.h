/* Completion callbacks, each a job for the workers. */
#pragma once

#include "base/util.h"

/* Whether a completion callback is waiting or running. */
bool hqi_callbacks_pending(void);
