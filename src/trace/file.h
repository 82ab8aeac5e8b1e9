/* Where the trace goes: one descriptor, opened once. The caller keeps threads apart. */
#pragma once

#include "base/util.h"

#include <stdio.h>
#include <sys/types.h>

typedef struct hqi_trace_file {
    int descriptor;  /* -1 once closed */
    bool rewritable; /* a regular file that is neither stdout nor stderr */
    FILE *shared;    /* stdout or stderr, if it is the same file */
    dev_t device;
    ino_t inode;
} hqi_trace_file;

/* Each call returns 0 or an errno value. Opening a FIFO waits for its reader. */
int hqi_trace_file_open(hqi_trace_file *file, const char *name);

/* Writes the log as one document, which replaces the last if the file is rewritable. The caller
 * holds off SIGPIPE. */
int hqi_trace_file_write(const hqi_trace_file *file, uint64_t origin_ns);

/* Safe to repeat, and in a forked child. */
int hqi_trace_file_close(hqi_trace_file *file);
