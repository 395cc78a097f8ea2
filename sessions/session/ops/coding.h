#pragma once

#include "sessions/session/ops.h"

/* Editing and searching a session's files. Both read their arguments from JSON, so that every front
 * takes the same ones, and ignore other keys. */

/* {"path", "old", "new", "all"?}: see workspace/edit.h. The session may have stopped. The outcome
 * has `edit`. */
struct pending *ops_edit_file(struct manager *manager, const struct owner *caller,
                              const struct found *found, const struct profiles *profiles,
                              const json_t *arguments, struct error *err);

/* {"pattern", "path"?, "glob"?, "literal"?, "ignore_case"?, "max_matches"?}. It runs in the jail,
 * where a pattern that takes long costs only its own session. The outcome has `search`:
 * {"matches": [{"path", "line", "text"}], "truncated"}. */
struct pending *ops_search_files(struct session *session, const struct owner *caller,
                                 const json_t *arguments, struct error *err);
