#pragma once

#include "protocol/ipc/jail_plan.h"

/* A new text that is the same for as long as the mounts' paths lead to the same files. An
 * installation may be replaced while a jail waits, which then goes on showing the old one. */
char *mounts_identify(const struct jail_mounts *mounts);
