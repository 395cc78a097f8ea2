#pragma once

#include "protocol/base/bytes.h"
#include "protocol/base/error.h"

/* Closes `*fd` unless it is -1, and leaves -1 there. Keeps errno. */
void fd_close(int *fd);
#define AUTO_CLOSE CLEANUP(fd_close)

/* Yields the descriptor and leaves -1 behind, so that a cleanup spares it. */
int fd_take(int *fd);

/* Fails unless `count` more descriptors, up to 64, could be opened now. */
bool fd_check_spare(size_t count, struct error *err);

bool fd_set_nonblocking(int fd, struct error *err);

/* For descriptors that block. */
bool fd_write_all(int fd, struct bytes bytes, struct error *err);
