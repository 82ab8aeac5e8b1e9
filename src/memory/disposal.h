/* The end of a buffer: it waits for its leases, and then its memory is freed. */
#pragma once

#include "memory/buffer.h"

/* Takes over a buffer that nobody can give new work for. Never waits. Call with no lock held. */
void hqi_buffer_dispose(hq_buffer *buffer);
