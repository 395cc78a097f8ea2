#pragma once

#include "sessions/workspace/public.h"

/* What a running session holds of its own files: the history of its large trees, and the copying
 * that must be done before its jail is built. */
struct own_files;
struct manager;
struct profile;
struct session;
struct session_request;

/* Before the session's parts are made. */
bool own_files_make_folders(const struct manager *manager, const char *session_id,
                            const struct profile *profile, struct error *err);

/* After that. A fork sees to its files itself. */
struct own_files *own_files_new(struct session *session, const struct session_request *request);

/* Cancels any copying. */
void own_files_free(struct own_files *files);

/* A session's files as the source of a copy, for a thread. Starts as {0}. */
struct file_source {
    struct manager *manager;
    struct session_files files;
    struct tree_history *history;
    int init; /* see limiter_open_init */
};

void file_source_open(struct file_source *source, const struct session *session);
void file_source_close(struct file_source *source);

/* These two block. The first says whether any tree is large, and if so has it copied by way of a
 * frozen copy. The second comes just before the copy. */
bool file_source_weigh(struct file_source *source);
void file_source_inspect(struct file_source *source);

/* For a session's files to be filled from a thread. It retains the history. */
struct filling own_files_plan_filling(const struct session *session);
void own_files_end_filling(struct manager *manager, struct filling *filling);
