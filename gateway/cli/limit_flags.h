#pragma once

#include "gateway/cli/cli.h"
#include "gateway/server/config.h"

/* --limit and --allow-host, for the commands whose user is the operator. Starts as {0}. */
struct limit_flags {
    struct string_list limits;
    struct string_list hosts;
};

void limit_flags_clear(struct limit_flags *flags);

#define LIMIT_FLAG(flags)                                                             \
    {                                                                                 \
        "limit", 0, "NAME=NUMBER", "Set a limit, as memory_mb=4096; may be repeated", \
            .values = &(flags)->limits                                                \
    }
#define ALLOW_HOST_FLAG(flags)                                                \
    {                                                                         \
        "allow-host", 0, "HOST", "Let code reach this host; may be repeated", \
            .values = &(flags)->hosts                                         \
    }

/* As if the config had them in that one profile's "limits" and "network". */
bool limit_flags_apply(const struct limit_flags *flags, struct config *config, const char *profile,
                       struct error *err);
