/* Which job a worker runs next. */
#pragma once

#include "thread/pool.h"

/* One worker's memory of its earlier picks. Starts as all zeroes. */
typedef struct hqi_picker {
    unsigned streaks[HQI_LANE_NORMAL]; /* jobs in a row from each lane */
    unsigned victim;                   /* the seat that it stole from last */
    bool left_some;                    /* the latest pick saw jobs that are not worth stealing */
} hqi_picker;

/* Takes a job from the highest lane that has any, at this seat or else at another; NULL if none. */
hqi_job *hqi_pick(hqi_picker *picker, hqi_seat *own);

/* Moves some normal jobs to this seat from the next one that has any. Done now and then by a worker
 * that has jobs of its own, this keeps any from being stranded behind a long task. */
void hqi_pick_balance(hqi_picker *picker, hqi_seat *own);
