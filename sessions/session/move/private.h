#pragma once

#include "protocol/base/worker.h"
#include "sessions/session/move/groups.h"
#include "sessions/session/move/moves.h"
#include "sessions/session/private.h"

/* What the files of this folder share. */

/* In a tarball, and in STATE/moves/in-MOVE/, each session has the folders ID.PART. */
static const char *const move_parts[] = {"workspaces", "saved", "views"};
#define MOVE_NAMED "named"
#define MOVE_LAYER "layer" /* LAYER.layer is the base of a view */

struct moves {
    struct manager *manager;
    struct retention_limits retention;
    struct buffer shared_key;
    struct move_groups groups;
    struct workers *workers;
    atomic_bool is_stopping;
};

/* A step that blocks. Starts as {0}, and its owner must outlast it. */
struct chore {
    bool (*work)(void *context, struct error *err);
    void *context;
    bool is_running;
    bool has_failed;
    struct error error;
};

/* The first call starts `work`, and a later one has its result. Another `work` waits its turn. */
enum move_progress chore_run(struct moves *moves, struct chore *chore,
                             bool (*work)(void *context, struct error *err), void *context,
                             struct error *err);

/* `side` is "in" or "out". The caller frees it. */
char *move_folder(const struct moves *moves, const char *side, const char *id);

/* Adds the paths of the references to the bases of a session's or a snapshot's views. */
bool move_list_bases(const char *views, const char *saved, struct string_list *paths,
                     struct error *err);

/* Succeeds if there is nothing at `from`. */
bool move_rename(const char *from, const char *to, struct error *err);

/* Puts the names of an owner's workspaces on the disk. It blocks. */
bool move_sync_named(const struct moves *moves, const char *owner, struct error *err);

/* Gives the workspace of a move that has been taken its place. */
bool move_place_named(const struct moves *moves, const char *id, const char *owner,
                      const char *name, struct error *err);
