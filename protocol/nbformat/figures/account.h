#pragma once

#include "protocol/base/json_raw.h"

/* The lines that describe figures, while they are written. All values here are raw JSON. */

enum {
    ACCOUNT_MAX_LINES = 60,
    ACCOUNT_MAX_DEPTH = 5, /* of views within views */
};

struct account {
    struct buffer *out;
    size_t lines;      /* with those that were left out */
    size_t bytes_left; /* of data that may yet be read */
};

/* `input_bytes` is the size of what the figures are read from. */
struct account account_start(size_t input_bytes, struct buffer *out);

/* Says how many lines were left out. */
void account_end(struct account *account);

/* Starts a line. Past ACCOUNT_MAX_LINES it only counts one, and returns false. */
bool account_line(struct account *account, size_t indent, const char *start);

/* Whether that much data may be read, which it then counts as read. */
bool account_afford(struct account *account, size_t bytes);

/* Appends `before`, `label` and `after`, unless the label is blank. It is a string, a number, a
 * list of lines, or an object with one of those as its `text`. */
bool account_add_label(struct account *account, const char *before, struct bytes label,
                       const char *after);

/* Appends a string's text or another value's JSON, shortened, on one line. */
void account_write_value(struct bytes value, struct buffer *out);
