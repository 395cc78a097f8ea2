#pragma once

#include <stdint.h>

#include "protocol/base/error.h"

/* Project quotas, as on XFS and ext4: a limit on a directory and all that is made beneath it. Only
 * the host's root may set one, and no process in a jail can leave one. These may block. */

/* Fails, saying why, unless we can set a quota that the file system under `fd` will enforce. */
bool quota_is_available(int fd, struct error *err);

/* Makes the directory `name` a project of its own, unless an earlier call has, and gives that
 * project's number. The first time, it must be empty. */
bool quota_impose(int directory_fd, const char *name, int64_t bytes, uint32_t *project,
                  struct error *err);

/* Forgets the limit of `name`, if quota_impose gave it one. */
void quota_lift(int directory_fd, const char *name);

/* 0 if quota_impose gave it none. */
int64_t quota_limit_bytes(int directory_fd, const char *name);

int64_t quota_used_bytes(int fd, uint32_t project);

/* Has one more directory count towards that project. */
bool quota_extend(const char *path, uint32_t project, struct error *err);
