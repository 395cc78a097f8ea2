#pragma once

#include <stdbool.h>
#include <sys/stat.h>

/* A jail sees a host's folder with the rights of that folder's owner, and no more. A gateway that
 * is root takes on the same rights before it reads or writes there for a client. This concerns the
 * calling thread alone, and does nothing in a gateway that is not root. */

/* Replaces any owner that it acted as before. On failure it sets errno, and acts as none. */
bool acting_begin(const struct stat *owner);

/* Accepts a thread that is not acting. Keeps errno. */
void acting_end(void);
