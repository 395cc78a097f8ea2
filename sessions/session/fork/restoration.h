#pragma once

#include "sessions/session/fork/checkpoint.h"
#include "sessions/store/public.h"

/* The files' side of a rollback. A workspace is mounted in its jail, and so cannot be exchanged for
 * another in one step. Instead a marker file is written before anything changes, and from then on
 * the rollback only goes forwards: by this gateway, or by the next one, with its session or
 * without. The workspace is held (see workspace/hold.h) until the files are back. */
struct restoration {
    struct manager *manager;
    struct record record; /* of the session: its key, id, owner and workspace */
    char *actor;
    struct checkpoint *checkpoint;
    bool has_marker;
    bool has_files; /* they are back, and only the kernel remains */

    struct session_files files;
    char *marker_text;
    struct hold *hold;
    struct timer *retry;
    struct error failure;
};

struct restoration *restoration_new(struct manager *manager, const struct record *record,
                                    struct checkpoint *checkpoint, const char *actor);

/* Writes the marker, unless the disk lacks room for the files. It blocks. */
bool restoration_write_marker(struct restoration *restoration, struct error *err);

/* Puts the files back, and says so in the marker. It blocks. */
bool restoration_copy(struct restoration *restoration, struct error *err);

/* For the loop, once `has_files`: tells the session's record, and lets the workspace go. */
void restoration_publish(struct restoration *restoration);

/* Removes the marker, and frees it. */
void restoration_end(struct restoration *restoration);

/* Takes it over from a session that has gone, or is going. It tries until the files are back, or
 * the workspace has been deleted. */
void restoration_finish_alone(struct restoration *restoration);

/* Hands `take` each one that an earlier gateway left. `find` returns the checkpoint with that
 * folder, if the session is running and has it. */
struct restoration_session {
    struct checkpoint *(*find)(const char *session_id, const char *folder, void *context);
    void (*take)(struct restoration *restoration, void *context);
    void *context;
};

void restorations_recover(struct manager *manager, const struct restoration_session *session);
