#pragma once

#include "protocol/base/error.h"

/* Writes the files of kernel-shim/python/site into a jail's JAIL_PYTHON_SITE. */
bool python_site_fill(int root, struct error *err);
