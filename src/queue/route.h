/* Moves that their queue's own stream cannot make. Those from one device to another share a route:
 * a ferry, and a service thread while there is work. So neither staging nor threads grow with the
 * number of queues, and a device that is stuck holds up only the routes that end at it. */
#pragma once

#include "queue/move.h"
#include "queue/queue.h"

/* Lives in the operation. */
typedef struct hqi_cargo {
    hqi_link link;
    hq_queue *queue;
    const hqi_move *move;
} hqi_cargo;

/* For a step, which on success has given its timeline away. The route makes the move, fails the
 * queue if that fails, and resumes the timeline. Never blocks. */
hq_status hqi_route_send(hqi_cargo *cargo);

/* Has the idle routes that end at `device`, or with NULL all of them, give back their streams and
 * staging. Does not wait for that. */
void hqi_routes_close_idle(const hq_device *device);

/* True also while one is closing. */
bool hqi_routes_exist(void);
