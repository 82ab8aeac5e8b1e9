/* The two steps from the runtime's word to a complete mark. A mark is *seen* once the runtime has
 * ended it. It is *complete* once the marks that it natively waited for are, since only then is
 * its status known: a vendor's wait passes a failed event like any other. */
#pragma once

#include "stream/mark.h"

typedef enum hqi_outcome {
    HQI_SETTLED,
    HQI_STILL_RUNNING,
    HQI_NEEDS_BLOCKING /* the answer takes a call that may block */
} hqi_outcome;

/* Takes both steps for an issued mark, and for all before it. */
hqi_outcome hqi_mark_settle(hqi_mark *mark, bool may_block, hqi_wakeups *wakeups);

/* While this is true, a mark may be seen complete although its waiters have yet to fire. */
bool hqi_marks_are_completing(void);
