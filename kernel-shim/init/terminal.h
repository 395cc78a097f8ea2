#pragma once

#include "protocol/base/bytes.h"
#include "protocol/base/error.h"

/* Opens a pseudo-terminal of the jail's own, of the size in {"rows", "columns"}, and returns its
 * slave. The caller closes `*master`, even after a failure. */
int terminal_open(struct bytes size, int *master, struct error *err);
