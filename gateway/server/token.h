#pragma once

#include "protocol/base/error.h"

/* A token. Starts as {0}. */
struct token {
    char *text;
    char *file; /* where it is kept, if it came from a file */
};

/* The gateway's own: CELLBLOCK_TOKEN, else `configured`, else the file in `state_dir`, made if
 * need be. */
bool token_obtain(struct token *token, const char *configured, const char *state_dir,
                  struct error *err);

/* The one in the file `name` of `state_dir`, made if need be. */
bool token_from_state(struct token *token, const char *state_dir, const char *name,
                      struct error *err);

/* Reads `file` if there is no text yet, and checks the text. */
bool token_complete(struct token *token, struct error *err);

void token_clear(struct token *token);

/* In a time that shows only whether the lengths differ. `presented` may be NULL. */
bool token_matches(const char *presented, const char *expected);
