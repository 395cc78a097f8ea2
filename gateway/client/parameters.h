#pragma once

#include "protocol/base/string_list.h"
#include "protocol/nbformat/ipynb.h"

/* A notebook's parameters, as papermill has them: a cell tagged "parameters" holds the defaults,
 * and one tagged "injected-parameters" follows it with the values of this run. */

/* As the flags gave them. Starts as {0}. */
struct parameter_flags {
    const char *file;         /* holds a JSON object */
    struct string_list typed; /* names and values in turn; a value that is JSON is taken as such */
    struct string_list raw;   /* the same, but all are strings */
};

/* Fills empty `values` with one raw JSON object, or leaves it empty if there are no parameters. */
bool parameters_gather(const struct parameter_flags *flags, struct buffer *values,
                       struct error *err);

/* The cell with the defaults, or NULL. */
const struct cell *parameters_find_cell(const struct ipynb *notebook);

/* Adds the cell, in `language`, in place of any that an earlier run added. */
bool parameters_inject(struct ipynb *notebook, struct bytes values, const char *language,
                       struct error *err);
