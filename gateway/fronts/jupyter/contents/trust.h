#pragma once

#include "gateway/fronts/jupyter/contents/task.h"

/* Whether a notebook's HTML and scripts may run when it is opened. The signature is an attribute of
 * the file, under a key that no jail has, so any change by a kernel voids it. A file system that
 * keeps no attributes leaves every notebook untrusted. */

/* `file` is what `fd` holds. */
bool trust_check(const struct task *task, int fd, struct bytes file);
bool trust_sign(const struct task *task, int fd, struct bytes file);

void trust_copy(int from_fd, int to_fd);
