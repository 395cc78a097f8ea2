#pragma once

#include <jansson.h>
#include <sys/queue.h>

#include "protocol/base/uuid.h"
#include "sessions/workspace/baseline.h"

/* One checkpoint, for the parts of this folder. Fronts use checkpoints.h. */
struct services;
struct session;

struct checkpoint {
    TAILQ_ENTRY(checkpoint) entry;
    size_t references; /* the list's, and each rollback's */
    struct services *services;
    char *owner;
    char *name;
    struct uuid seed;
    struct uuid folder;
    char *directory;
    struct baseline baseline;
    int64_t created_us;
    int64_t bytes;
    json_t *not_carried;
};

/* With one reference, and a directory that has yet to be made. */
struct checkpoint *checkpoint_new(struct services *services, const char *owner, const char *name);

struct checkpoint *checkpoint_retain(struct checkpoint *checkpoint);

/* The last reference takes the files and the seed with it. `session` is NULL if its jail is ending,
 * and the seed with it. */
void checkpoint_release(struct checkpoint *checkpoint, struct session *session);

/* Frees the last reference, and leaves the files for the next gateway. */
void checkpoint_leave(struct checkpoint *checkpoint);

/* For the next gateway. The second gives NULL for what the first did not write. */
json_t *checkpoint_to_json(const struct checkpoint *checkpoint);
struct checkpoint *checkpoint_from_json(struct services *services, const char *owner, json_t *json);

/* Where every session's are kept. The caller frees it. */
char *checkpoint_parent_directory(const struct services *services);

/* Removes one's files, from a thread. */
void checkpoint_remove_folder(struct services *services, const char *owner, const char *folder);
