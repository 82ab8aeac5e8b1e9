/* Imports: recordings that another process completes. One service thread watches all that are
 * pending, for as long as there are any. */
#pragma once

#include "order/point.h"

/* Gives an owned point. Does not take the descriptor over. */
hq_status hqi_import_create(int fd, hqi_point *point);

bool hqi_imports_pending(void);
