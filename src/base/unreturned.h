/* For HQ_CHECK: the list of failures that no call has returned yet. */
#pragma once

#include "base/util.h"

#include <stdio.h>

/* Lists one and sets its ticket, unless that is non-zero already. Copies the message. */
void hqi_unreturned_add(_Atomic(uint64_t) *ticket, const char *message);

void hqi_unreturned_remove(uint64_t ticket);

/* Prints and forgets them all. False if there were none. */
bool hqi_unreturned_print(FILE *out);
