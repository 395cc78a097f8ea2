#pragma once

#include "protocol/base/error.h"

/* The gateway's own token. Starts as {0}. */
struct token {
    char *text;
    char *file; /* where it is kept, if it came from the state directory */
};

/* Takes CELLBLOCK_TOKEN, else `configured`, else the file in `state_dir`, made if need be. */
bool token_obtain(struct token *token, const char *configured, const char *state_dir,
                  struct error *err);
void token_clear(struct token *token);
