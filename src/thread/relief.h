/* The monitor's patrol of a pool whose jobs have to wait. It takes the seat away from a worker that
 * is asleep or stuck, so that another thread can have it, and helps jobs that are being starved. */
#pragma once

#include "thread/monitor.h"

uint64_t hqi_relief_look(hqi_patrol *patrol);
bool hqi_relief_is_needed(hqi_patrol *patrol);
