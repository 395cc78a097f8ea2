#pragma once

#include "protocol/base/bytes.h"
#include "sessions/workspace/workspace.h"

/* Reads one regular file, a piece at a time. It goes on reading the file that it opened, whatever
 * becomes of the name. */
struct download;

/* Each may call download_read or download_close. */
struct download_handlers {
    void (*on_open)(void *context, const struct file_entry *entry);

    /* `piece` is never empty, and lasts until the next read. */
    void (*on_piece)(void *context, struct bytes piece);

    /* The download must still be closed. `err->errnum` is EISDIR for a directory. */
    void (*on_failed)(void *context, const struct error *err);
};

struct download *download_open(const struct workspace *workspace, const char *path,
                               const struct download_handlers *handlers, void *context,
                               struct error *err);

/* The same for a file of the gateway's own. `fd` stays the caller's, who may close it. */
struct download *download_open_own(const struct workspace *workspace, int fd,
                                   const struct download_handlers *handlers, void *context,
                                   struct error *err);

/* Asks for up to `max_bytes`, and fails if the file ends at or before `offset`. Only one read may
 * be under way, and none before on_open. */
void download_read(struct download *download, int64_t offset, int64_t max_bytes);

/* No handler runs again. Accepts NULL. */
void download_close(struct download *download);
