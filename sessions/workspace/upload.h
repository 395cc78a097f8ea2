#pragma once

#include "protocol/base/bytes.h"
#include "sessions/workspace/workspace.h"

/* Writes one file, which appears whole and on disk, or not at all. Missing parents are made, a link
 * within the workspace is written through, and a file that is replaced keeps its permissions. */
struct upload;

struct upload_handlers {
    /* The upload has room, for the first time or again. May be NULL. */
    void (*on_room)(void *context);

    /* One of these ends the upload, which must not be used again. */
    void (*on_stored)(void *context, const struct file_entry *entry, bool is_new);
    void (*on_failed)(void *context, const struct error *err);
};

/* `expected_bytes`, which may be 0, lets a file that cannot fit fail before it is sent. */
struct upload *upload_start(const struct workspace *workspace, const char *path,
                            uint64_t expected_bytes, const struct upload_handlers *handlers,
                            void *context, struct error *err);

/* Gives the file these permissions, within 0777, whatever it replaces. Before upload_finish. A file
 * that is mounted by itself keeps its own. */
void upload_set_mode(struct upload *upload, mode_t mode);

/* Writing always works, so it is the writer that bounds memory, by waiting for room. */
bool upload_has_room(const struct upload *upload);
void upload_write(struct upload *upload, struct bytes bytes);

/* Gives the file these labels, which are copied. Straight after upload_start. */
void upload_set_labels(struct upload *upload, const struct string_list *labels);

/* Says that all has been written. */
void upload_finish(struct upload *upload);

/* No handler runs again. After upload_finish, the file may still appear. Accepts NULL. */
void upload_cancel(struct upload *upload);
