/* What the tests of descriptors share. No test may leave one open. */
#pragma once

#include "support.h"

#include <unistd.h>

extern const char *device_name;

/* Has no recording at the start of a test. */
extern hq_event *event;

int export_of(hq_event *exported);
hq_event *import_of(int fd); /* a new event */

/* Lets the process open only `spare` more descriptors, until the second call. */
void ration_descriptors(int spare);
void end_rationing(void);

/* A child that can use hq, provided that the test has no threads of hq's at this moment. */
typedef struct child {
    pid_t id;
    int channel; /* a socket; the child gets the other end */
} child;

child child_start(void (*run)(int channel));
void child_join(child self); /* expects it to have succeeded */
void child_kill(child self);

void send_descriptor(int channel, int fd);
int receive_descriptor(int channel);

/* Returns once the other end has been closed or shut down. */
void await_hang_up(int channel);
