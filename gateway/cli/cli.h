#pragma once

#include "protocol/base/error.h"
#include "protocol/base/string_list.h"

/* What the commands share: flags, help, and reporting a failure. */

enum {
    EXIT_USAGE = 2
};

/* Set one of the last four. */
struct flag {
    const char *name;
    char letter;       /* 0 for none */
    const char *takes; /* what the help calls its value; NULL for a switch */
    const char *help;
    const char **value;
    struct string_list *values; /* for a flag that may be repeated */
    bool *is_on;
    struct string_list *pairs; /* for one that takes two words, and may be repeated */
};

struct usage {
    const char *synopsis; /* after "cellblock " */
    const char *description;
    const struct flag *flags;     /* ends with a zeroed entry */
    struct string_list *operands; /* NULL if it takes none */
};

/* Returns false when the command should not go on, because it was asked for help or was given
 * bad arguments; `*status` is then its exit status. */
bool cli_parse(const struct usage *usage, int argc, char **argv, int *status);

/* Each prints to standard error, and returns the exit status. */
int cli_fail(const struct error *err);
int cli_misuse(const char *command, const char *format, ...) PRINTF_LIKE(2);

/* Appends a flag and its value to a command line, unless `value` is NULL. */
void cli_add_flag(struct string_list *argv, const char *flag, const char *value);

/* How many words follow the first "--". Ask before cli_parse, which reorders them. */
size_t cli_count_after_dashes(int argc, char **argv);
