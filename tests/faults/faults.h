/* What the programs that are run under faults share. */
#pragma once

#include "support.h"

extern const char *device_name;

/* True on success. Any other result has to be an error that a fault explains, with a message. */
bool works(hq_status status);
