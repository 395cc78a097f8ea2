#pragma once

#include <jansson.h>
#include <sys/queue.h>

#include "protocol/base/uuid.h"
#include "sessions/workspace/public.h"

/* One checkpoint, for the parts of this folder. Fronts use checkpoints.h. */
struct manager;
struct sandbox;

struct checkpoint {
    TAILQ_ENTRY(checkpoint) entry;
    size_t references; /* the list's, and each rollback's */
    struct manager *manager;
    char *owner;
    char *name;
    struct uuid seed;
    struct uuid folder;
    char *directory;
    struct kept_files files;
    int64_t created_us;
    json_t *not_carried;
};

/* With one reference, and a directory that has yet to be made. */
struct checkpoint *checkpoint_new(struct manager *manager, const char *owner, const char *name);

struct checkpoint *checkpoint_retain(struct checkpoint *checkpoint);

/* The last reference takes the files and the seed with it. `home` is NULL if its jail is ending,
 * and the seed with it. */
void checkpoint_release(struct checkpoint *checkpoint, const struct sandbox *home);

/* Frees the last reference, and leaves the files for the next gateway. */
void checkpoint_leave(struct checkpoint *checkpoint);

/* For the next gateway. The second gives NULL for what the first did not write. */
json_t *checkpoint_to_json(const struct checkpoint *checkpoint);
struct checkpoint *checkpoint_from_json(struct manager *manager, const char *owner, json_t *json);

/* What a plain copy of its files would take. */
int64_t checkpoint_total_bytes(const struct checkpoint *checkpoint);

/* Where every session's are kept. The caller frees it. */
char *checkpoint_parent_directory(const struct manager *manager);

/* Removes one's files, from a thread. */
void checkpoint_remove_folder(struct manager *manager, const char *owner, const char *folder);

/* A session's checkpoints, oldest first. */
TAILQ_HEAD(checkpoint_list, checkpoint);

/* For a session whose jail is ending. */
void checkpoint_list_clear(struct checkpoint_list *list);

/* What the next gateway needs, as a new array, and how it takes that up. */
json_t *checkpoint_list_to_json(const struct checkpoint_list *list);
void checkpoint_list_recover(struct checkpoint_list *list, struct manager *manager,
                             const char *owner, const json_t *array);
