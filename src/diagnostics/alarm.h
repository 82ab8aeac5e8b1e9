/* What HQ_HANG_SECONDS sets off. */
#pragma once

#include "base/util.h"

/* `call` has lasted too long since `started_ns`. One report serves all the calls that were under
 * way when it was printed. */
void hqi_alarm_raise(const char *call, uint64_t started_ns);
