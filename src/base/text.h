/* Showing users' text safely. */
#pragma once

#include "base/util.h"

#define HQI_SPACES " \t\r\n\f\v"

/* Returned by value, so that it can stand in an argument list. */
typedef struct hqi_label {
    char text[160];
} hqi_label;

/* Puts `text` in double quotes on one line, escaped as in C, and shortened if need be. */
hqi_label hqi_quote(const char *text);

hqi_label hqi_format(const char *format, ...) HQI_PRINTF(1);

/* For messages: `KIND "NAME"`, or without a name `a KIND`. */
hqi_label hqi_work_label(const char *kind, const char *name);

/* Copies a message, which may hold the user's own text, so that it stays on one line. */
void hqi_copy_line(char *to, size_t size, const char *text);

/* The length of the well-formed UTF-8 character at `text`, or 0. Stops at a NUL. */
size_t hqi_utf8_length(const char *text);

/* The length of the text, cut between two characters to at most `limit` bytes. */
size_t hqi_utf8_prefix(const char *text, size_t limit);

static inline bool hqi_is_digit(char c) {
    return c >= '0' && c <= '9';
}
