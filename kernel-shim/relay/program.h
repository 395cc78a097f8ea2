#pragma once

#include "protocol/base/error.h"
#include "protocol/base/rights.h"
#include "protocol/base/string_list.h"

/* Starts one of the programs that make up a machine. */

enum {
    PROGRAM_FIRST_FD = 3
};

struct program {
    struct string_list argv;
    struct rights fds; /* it has them in order, from PROGRAM_FIRST_FD */
    int log;           /* borrowed, for its standard output and error */

    /* Optional. Runs in the new process. */
    bool (*confine)(const void *context, struct error *err);
    const void *context;
};

/* Adds the words of a text, which spaces separate. */
void program_add(struct program *program, const char *format, ...) PRINTF_LIKE(2);

/* A failure after the fork is told to `log`. */
bool program_start(const struct program *program, struct error *err);

void program_clear(struct program *program);
