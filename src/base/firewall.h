/* Keeps C++ exceptions out of hq's frames.
 *
 * An exception that left a task for a `catch` around the call into hq would leave the queue half
 * way through a step. This file is compiled without unwind tables, so the search for a handler ends
 * at this call, and the runtime calls std::terminate as it does on hq's own threads. */
#pragma once

void hqi_call_behind_firewall(void (*function)(void *arg), void *arg);
