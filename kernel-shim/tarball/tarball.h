#pragma once

#include <stdint.h>

#include "protocol/base/error.h"
#include "protocol/ipc/tarball.h"

/* `pairs` is a name in the tarball and then a path, again and again. No link is followed. */
bool tarball_pack(int fd, char *const *pairs, struct error *err);

struct tarball_room {
    int64_t max_bytes;     /* of the archive */
    int64_t reserve_bytes; /* to leave free on the disk */
};

/* Into the working directory, which it never leaves, whatever the archive says. */
bool tarball_unpack(int fd, struct tarball_room room, struct error *err);
