#pragma once

#include "protocol/base/json_field.h"

/* Checks of the arguments that several fronts take. */

/* A list's "limit". A cluster that merges the list must accept what its front does. */
enum {
    DEFAULT_PAGE = 100,
    MAX_PAGE = 1000,
    DEFAULT_FILE_PAGE = 1000, /* of files, or of workspaces */
    MAX_FILE_PAGE = 5000,
};

/* Reads a header or a query parameter called `name`. Leaves `*out` alone if `text` is NULL. */
bool argument_read_integer(const char *name, const char *text, int64_t lowest, int64_t highest,
                           int64_t *out, struct error *err);

/* As json_field_variables, with a limit on their number. */
bool argument_read_variables(const json_t *object, const char *key, struct string_list *out,
                             struct error *err);
