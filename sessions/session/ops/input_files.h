#pragma once

#include "protocol/base/buffer.h"
#include "sessions/session/manager.h"
#include "sessions/session/ops/pending.h"

/* Files that come with the request for a session, as one of the operations of ops.h. */

enum {
    MAX_INPUT_FILES = 1000
};

/* Starts as {0}. */
struct input_files {
    struct input_file {
        char *path;
        struct buffer content;
    } * items;
    size_t count;
};

/* Returns where the new file's content goes. That lasts until the next is added. */
struct buffer *input_files_add(struct input_files *files, const char *path);
void input_files_clear(struct input_files *files);

/* Takes over `files`, of which there is at least one, and writes them for a provisional session.
 * The session is deleted if one fails, or if the wait is cancelled. */
struct pending *ops_write_input_files(struct manager *manager, struct session *session,
                                      struct input_files *files, struct error *err);
