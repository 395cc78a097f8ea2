#pragma once

#include "protocol/base/error.h"

/* Removes `name` from a directory, with all beneath it, however deep and whatever its modes. It
 * follows no link. An absent name is no error. It blocks. */
bool tree_remove(int directory_fd, const char *name, struct error *err);
