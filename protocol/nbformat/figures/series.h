#pragma once

#include "protocol/nbformat/figures/account.h"

/* The values of one series in a few words: all of a few, or else their count and their range. */

enum {
    SERIES_MAX_LISTED = 12
};

/* Starts as {0}, or with the first member set. */
struct series {
    bool lists_each_once; /* for values that name groups */

    size_t count;
    size_t number_count;
    size_t word_count;
    double least;
    double most;
    bool is_single_precision;
    struct buffer listed;
    struct bytes listed_values[SERIES_MAX_LISTED];
    size_t listed_count;
    bool has_unlisted;
    struct bytes last;
};

/* `value` is raw JSON that outlives the series. */
void series_add(struct series *series, struct bytes value);

/* Adds the items of a list, or of a list of lists. */
void series_add_list(struct series *series, struct bytes list);

/* Adds little-endian numbers. `kind` is 'i', 'u' or 'f', and `size` is in bytes. It adds none of a
 * kind that it does not know. */
void series_add_packed(struct series *series, struct bytes numbers, char kind, size_t size);

/* Appends `before` and the words, unless there are no values. It frees what the series holds. */
void series_end(struct series *series, const char *before, struct account *account);
