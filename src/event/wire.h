/* What an exported descriptor is and carries. Other releases read this, so docs/loops.md has it
 * too.
 *
 * It is one end of a pair of Unix packet sockets. Its name marks it as an export without making it
 * readable. The exporter sends one packet, at which importers only peek, so it is there for all of
 * them, however late. An end with no packet shows that the exporter has gone. */
#pragma once

#include "base/failure.h"

typedef struct hqi_wire {
    int reader; /* the export */
    int writer;
} hqi_wire;

/* Both ends are close-on-exec. */
hq_status hqi_wire_open(hqi_wire *out);

/* Never blocks and raises no signal, whatever has become of the readers. NULL stands for success.
 */
void hqi_wire_send(int writer, const hqi_failure *failure);

/* Refuses a descriptor that is not an export. Gives the exporter's process, or 0 if that is in
 * another namespace. */
hq_status hqi_wire_check(int reader, int *exporter);

/* False while the recording is pending. Else gives its owned failure, or NULL. Never blocks. */
bool hqi_wire_peek(int reader, int exporter, hqi_failure **failure);
