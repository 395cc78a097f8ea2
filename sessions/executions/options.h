#pragma once

#include <stdint.h>

#include "protocol/base/string_list.h"

/* How to run an execution: what its request asked for, and what its stored plan keeps. A request
 * borrows the strings. */
struct execution_options {
    double timeout_s;          /* in a request, 0 for the session's limit; later, 0 for none */
    struct string_list inputs; /* answers to prompts, in order */
    struct string_list env;    /* NAME=VALUE, for this execution alone */
    int64_t table_rows;        /* 0 for no table */
    bool wants_json;           /* results come as plain JSON too: see staging.h */
    bool restores;     /* if it fails, the kernel goes back to the variables that it had before */
    const char *sql;   /* see nbformat/sql_options.h */
    const char *actor; /* for the audit log */

    /* Host functions: see function_offer.h. NULL for none. */
    const char *functions;
    double call_timeout_s;
    int64_t max_call_bytes; /* not a request's to set */

    /* A replay runs code as it once ran, and changes neither the cell nor the state log. */
    bool is_replay;
    int64_t stop_line; /* only statements that end before it are run; 0 to run all */

    /* Executions of one batch run one after another, whatever their kernels: see batch.h. */
    uint64_t batch;
    bool stops_batch; /* if it fails, the rest are aborted */
    bool may_raise;   /* the status "error" does not count as failing */
};

/* The copy owns its strings, until it is cleared. */
struct execution_options execution_options_copy(const struct execution_options *options);
void execution_options_clear(struct execution_options *copy);
