/* The loop thread's side of the mailbox: delivering what is due, and cancelling the rest. */
#pragma once

#include "loop/loop.h"

/* Serves until the coarse clock's next tick, a few milliseconds at most, so that the loop's timers
 * and sockets have their turn. True if work is left, for which nobody else will wake the host.
 * The caller holds a reference, since a callback may detach. */
bool hqi_loop_serve(hq_loop *loop);
