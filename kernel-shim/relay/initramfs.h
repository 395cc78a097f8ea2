#pragma once

#include "protocol/base/error.h"

/* Returns a file in memory with a guest's first root, or -1. That has cellblock-guest as /init,
 * /cellblock-init, and the runtime's /modules. */
int initramfs_make(struct error *err);
