#pragma once

#include "sessions/workspace/project/comparison.h"
#include "sessions/workspace/project/undo.h"

/* Brings one host's folder from a base to a session's version of it, in the steps that undo.h
 * describes. Each function blocks, and writes with the rights of the folder's owner. */
struct host_update {
    const char *host;
    const char *jail; /* for messages */
    const struct change_list *changes;
    int base_fd;

    /* The gateway's own. It has the content of each change but the deletions, under the name that
     * it will have in the stage, and takes the journal. */
    int wanted_fd;

    /* The rest is private, and starts as zeros. */
    struct step *steps;
    int host_fd;
    int stage_fd;
    struct stat owner;
    struct undo_journal journal;
};

#define HOST_UPDATE_JOURNAL "journal"

/* In this order. After any of them, host_update_end undoes what has not been confirmed. */

/* An ERROR_CONFLICT, naming the files, unless each is as in the base or already as wanted. */
bool host_update_check(struct host_update *update, struct error *err);
bool host_update_stage(struct host_update *update, struct error *err);
bool host_update_swap(struct host_update *update, struct error *err);
bool host_update_confirm(struct host_update *update, struct error *err);

/* Removes the directories that deletions have emptied, unless the tree `kept_fd` has them. */
bool host_update_end(struct host_update *update, int kept_fd, struct error *err);
