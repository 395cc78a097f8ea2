#pragma once

#include "protocol/base/string_list.h"
#include "sessions/session/fork/operation.h"

/* A running session's checkpoints. Each is a seed of its first kernel and a copy of its files, and
 * lasts until it is deleted or the session stops. rollback.h returns to one. */
struct checkpoint;
struct manager;

enum {
    CHECKPOINTS_MAX = 16,
    CHECKPOINT_MAX_NAME_BYTES = 64,
};

/* Replaces one of the same name. `wait_s` is as in struct fork_request. */
struct operation *checkpoint_take(struct session *session, const char *name, double wait_s,
                                  const struct operation_caller *caller, struct error *err);

bool checkpoint_delete(struct session *session, const char *name, struct error *err);

/* A new {"name", "created_at", "not_carried"}, or NULL if there is none. */
json_t *checkpoint_describe(const struct session *session, const char *name);

/* A new array of those, oldest first. */
json_t *checkpoints_list(const struct session *session);

/* For a rollback. Each gives NULL if there is none. */
struct checkpoint *checkpoints_find(const struct session *session, const char *name,
                                    struct error *err);
struct checkpoint *checkpoints_find_folder(const struct session *session, const char *folder);

/* Removes the files of an earlier gateway's checkpoints, but for those that were recovered, and
 * those whose folders are `spared`. */
void checkpoints_sweep(struct manager *manager, const struct string_list *spared);
