#pragma once

#include <stdint.h>

#include "protocol/base/buffer.h"
#include "protocol/base/error.h"
#include "protocol/base/uuid.h"

/* A tool's result while it is put together. It is for a model to read, and so is kept small: some
 * clients refuse a result past 1 MB, or past 25,000 tokens of text. */

enum {
    ANSWER_MAX_TEXT_BYTES = 24000,
    ANSWER_MAX_PICTURES = 8,
};

struct picture {
    char *type;
    struct buffer bytes; /* what is shown; emptied if it cannot be */
    size_t original_bytes;
    char *whereabouts; /* of the original, in words */
    char *uri;         /* of the original as a resource, or NULL */
    bool is_altered;   /* it was shrunk or left out */
};

/* Starts as {0}. */
struct answer {
    struct buffer text;
    struct buffer structured; /* an object that is still open, or empty */
    bool is_error;
    bool wrote_files;    /* in the workspace */
    struct uuid session; /* in whose jail the pictures may be shrunk */
    struct picture pictures[ANSWER_MAX_PICTURES];
    size_t picture_count;
    struct buffer link; /* a resource_link, or empty */
};

void answer_clear(struct answer *answer);

/* Adds a remark of ours, in brackets and on a line of its own. */
void answer_note(struct answer *answer, const char *format, ...) PRINTF_LIKE(2);

/* The result is something for the user to open. The text must give it too. */
void answer_set_link(struct answer *answer, const char *url, const char *name);

/* Adds `text`, or its two ends if it is over `max_bytes`. With `id`, which may be NULL, the note
 * between them says how get_result gives the rest. */
void answer_add_ends(struct answer *answer, struct bytes text, size_t max_bytes, const char *id);

/* Adds the output of execution or command `id`: a page of it from `offset`, or its two ends if
 * `offset` is negative. */
void answer_add_output(struct answer *answer, struct bytes text, const char *id, int64_t offset);

/* Appends the last line with words in it, as a terminal would show it. */
void answer_last_line(struct bytes output, struct buffer *line);

struct exchange;

/* Each responds with the exchange's answer. The first makes its pictures fit, which may take a
 * while, and ends the exchange's work at once. The second adds `err` to the text. */
void answer_send(struct exchange *exchange);
void answer_fail(struct exchange *exchange, const struct error *err);
