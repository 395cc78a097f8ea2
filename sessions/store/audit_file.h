#pragma once

#include <event2/event.h>
#include <stdint.h>

#include "protocol/base/error.h"

/* A file of lines, appended to off the loop and bounded by rotation: PATH is the newest, then
 * PATH.1 up to PATH.`keep`. A line is never split between files. */
struct journal;

struct journal_options {
    const char *path;
    int64_t max_bytes; /* of one file, unless a single line is longer */
    int64_t keep;      /* older files */
};

struct journal *journal_open(struct event_base *loop, const struct journal_options *options,
                             struct error *err);

/* Blocks until every line is written. Accepts NULL. */
void journal_close(struct journal *journal);

/* Adds the line feed. Returns false, and drops the line, if the disk is too far behind. */
bool journal_append(struct journal *journal, const char *line);
