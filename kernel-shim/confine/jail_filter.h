#pragma once

#include "protocol/base/error.h"

/* Confines this thread and its descendants to the system calls that kernels need. A refused call
 * fails with an errno: EPERM if it is forbidden on purpose, ENOSYS if it is merely not listed, so
 * that a C library falls back from calls newer than the list. */
bool jail_filter_load(bool forbid_fallocate, struct error *err);
