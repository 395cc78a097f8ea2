#pragma once

#include <stdatomic.h>
#include <stdint.h>
#include <time.h>

#include "protocol/base/error.h"

/* Makes one directory's contents equal to another's: files, directories and symbolic links, with
 * their modes and times. Holes stay holes, and a file system that can share blocks does. FIFOs and
 * sockets are left out. No link is followed on either side, so a jail may be changing both. */
struct mirror {
    int64_t max_bytes;     /* of what is copied; more is an ERROR_NO_SPACE */
    int64_t reserve_bytes; /* to leave free on the disk */
    bool is_unreserved;    /* it gives back what `to` once held, so the reserve does not stop it */
    atomic_bool is_cancelled;

    /* When the two were last equal, or zero. A file that has not changed since is left alone. */
    struct timespec equal_at;

    int64_t bytes; /* copied so far */
};

/* It blocks. After a failure, `to` holds a mixture. */
bool mirror_run(struct mirror *mirror, const char *from, const char *to, struct error *err);

/* The present time, as Linux would stamp a file with it. */
struct timespec mirror_now(void);
