/* Entering one piece of work with the buffers that have to remember it: open, lock, commit, close.
 *
 * The buffers stay locked from the search for what the work has to wait for until it is entered.
 * So calls from several threads take effect in one order, and work waits only for earlier work. */
#pragma once

#include "memory/buffer.h"

enum { HQI_FEW_BOOKED = 4 };

typedef struct hqi_booked {
    hq_buffer *buffer;
    unsigned access; /* of all its uses together */
} hqi_booked;

/* What an ordered buffer makes work wait for. */
typedef struct hqi_dependency {
    hqi_point point; /* borrowed while the buffers are locked */
    const hqi_source *span;
    bool inherits; /* its failure */
} hqi_dependency;

/* Needs no initialising. With a `count` of 0, only open has to be called. */
typedef struct hqi_booking {
    size_t count;
    hqi_booked *booked; /* by address */
    const hqi_timeline *timeline;
    hqi_dependency *dependencies;
    size_t dependency_count;
    size_t dependency_capacity;
    hqi_lease *dropped;
    hqi_booked few_booked[HQI_FEW_BOOKED];
    hqi_dependency few_dependencies[HQI_FEW_BOOKED];
} hqi_booking;

/* Whether the buffer has to remember it. `on_stream` says that the work goes on after its step. */
bool hqi_use_needs_booking(const hqi_use *use, const hqi_timeline *timeline, bool on_stream);

/* With no lock held. */
hq_status hqi_booking_open(hqi_booking *booking, const hqi_timeline *timeline, const hqi_use *uses,
                           size_t use_count, bool on_stream);

/* Under the writers' lock. Locks the buffers and finds the dependencies. On error they are
 * unlocked.
 */
hq_status hqi_booking_lock(hqi_booking *booking);

/* Enters the work, which ends at the borrowed point, and unlocks the buffers. */
void hqi_booking_commit(hqi_booking *booking, hqi_point end);

/* Unlocks them with nothing entered. */
void hqi_booking_abandon(hqi_booking *booking);

/* With no lock held. */
void hqi_booking_close(hqi_booking *booking);

/* With no lock held. Adds the points that such a use of an ordered buffer would wait for now. The
 * first is the last writer's, and has no source if there is none. False without memory. */
bool hqi_buffer_list_dependencies(hq_buffer *buffer, unsigned access, hqi_points *points);
