#pragma once

#include <stdbool.h>
#include <sys/stat.h>

#include "protocol/base/macros.h"

/* A file or a directory that is open for reading, whatever its mode. A gateway that is not root is
 * bound by modes, but owns the files: it adds the permissions that it needs until it closes one. */
struct opened {
    int fd;
    struct stat info; /* as it was found */
    mode_t lent;      /* the permissions that were added */
};

/* `type` is S_IFREG or S_IFDIR. It follows no link, waits for no FIFO and leaves the time of access
 * alone. It sets errno on failure, for which beneath_was_absent covers an entry of another type. */
bool opened_open(struct opened *opened, int directory_fd, const char *name, mode_t type,
                 mode_t permissions);

void opened_close(struct opened *opened);
#define AUTO_OPENED(variable) CLEANUP(opened_close) struct opened variable = {.fd = -1}
