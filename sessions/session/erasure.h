#pragma once

#include "sessions/store/public.h"

/* Deletes a little of a deleted session's notebook, executions and outputs, and sets `*worked`
 * unless nothing was left. Outputs that a fork still shows pass to the fork, so the session's own
 * row must not be deleted before this is through. */
bool erasure_delete_some(struct store *store, int64_t session_key, bool *worked, struct error *err);
