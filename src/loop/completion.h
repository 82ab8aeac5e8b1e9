/* Callbacks on the loop. All of this is for the loop's thread. */
#pragma once

#include "loop/loop.h"

/* Calls the next taken request back, or has it wait. False if that must be tried again. */
bool hqi_loop_serve_request(hq_loop *loop);

/* Ends a round of serving. */
void hqi_loop_drop_passed(hq_loop *loop);

void hqi_loop_cancel_requests(const hq_loop *loop, hqi_loop_requests *requests);
