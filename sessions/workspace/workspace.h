#pragma once

#include <event2/event.h>
#include <stdint.h>
#include <sys/stat.h>

#include "protocol/base/error.h"
#include "protocol/base/string_list.h"
#include "protocol/ipc/jail_plan.h"
#include "sessions/store/public.h"
#include "sessions/workspace/system.h"

/* Clients' access to workspaces: see files.h, upload.h, download.h, dir_watch.h and named.h. The
 * disk is used from threads, and every handler is called from the loop, never by a function of this
 * folder. */
struct workspaces;
struct profile;

/* Uploads leave `reserve_bytes` of the disk free. `state` must outlive the result. */
struct workspaces *workspaces_new(struct event_base *loop, const struct state_dir *state,
                                  int64_t reserve_bytes, struct error *err);

/* Every operation must have ended or been cancelled. It waits for the threads. */
void workspaces_free(struct workspaces *workspaces);

/* Names one workspace for an operation, which copies what it needs. */
struct workspace {
    struct workspaces *host;
    char *owner; /* whose share of the operations and the threads it takes */
    char *directory;
    int64_t limit_bytes;         /* for uploads; 0 for none */
    struct jail_mounts mounts;   /* what else its jail shows, which paths may lead into */
    struct system_access system; /* {0} unless they may lead to all the rest too */
};

/* That of a session, running or stopped, with its disk_mb. `profile` may be NULL. */
struct workspace workspace_of(struct workspaces *host, const struct record *record,
                              const struct profile *profile);

struct workspace workspace_copy(const struct workspace *workspace);
void workspace_clear(struct workspace *workspace);
#define AUTO_WORKSPACE CLEANUP(workspace_clear)

/* Whether an absolute, normalized path in the jail lies in a mount. `profile` may be NULL. */
bool workspace_is_mounted(const struct profile *profile, const char *path);

/* A file's *labels* are KEY=VALUE, kept as extended attributes where E2B keeps files' metadata. */
#define FILE_LABEL_PREFIX "user.e2b."

enum {
    FILE_LABELS_MAX_BYTES = 4096 /* of one file's, with a prefix each */
};

/* Paths need not be UTF-8. One is relative to the jail's home, unless it lies outside. */
struct file_entry {
    char *path;
    struct stat status;
    char *link_target; /* for a link that files.h describes or lists; otherwise NULL */

    /* Details, for those who ask. A link's labels are those of what it leads to. */
    struct string_list labels;
    char *final_path;  /* absolute: where a link leads in the end; NULL if nowhere in reach */
    mode_t final_mode; /* of what is there */
    bool is_foreign;   /* it is the system's, and not the jail's user's */
};

/* For one that owns its strings. */
void file_entry_clear(struct file_entry *entry);

/* The last part of the path. */
const char *file_entry_name(const struct file_entry *entry);

/* "file", "directory", "symlink" or "other". */
const char *file_entry_type(const struct file_entry *entry);
int64_t file_entry_modified_us(const struct file_entry *entry);
