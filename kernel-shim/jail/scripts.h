#pragma once

#include "protocol/base/error.h"

/* Writes the files of kernel-shim/jail/scripts into a jail's JAIL_PROGRAMS and JAIL_START_DIR. */
bool scripts_fill(int root, struct error *err);
