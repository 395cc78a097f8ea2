#pragma once

#include "gateway/fronts/mcp/answer.h"

/* Picks numbered lines out of a file that comes in pieces. Set the first three members, zero the
 * rest, and clear it in the end. */
struct line_range {
    int64_t first; /* from 1 */
    int64_t last;
    size_t max_bytes;

    struct buffer text;
    struct buffer line; /* the one that has not ended yet, if it is wanted */
    int64_t ended;      /* how many lines have */
    int64_t offset;     /* of the next piece */
    bool is_within_line;
    bool is_full;
    bool is_binary;
    int64_t cut_at; /* the offset at which a line that is too long was cut, or 0 */
};

/* Returns whether it needs more. */
bool line_range_add(struct line_range *range, struct bytes piece);

/* Adds the lines, and how to read on. */
void line_range_show(struct line_range *range, int64_t file_bytes, struct answer *answer);

void line_range_clear(struct line_range *range);
