#pragma once

#include <stdint.h>

#include "protocol/base/bytes.h"
#include "protocol/base/error.h"

/* The virtual machine, from within. relay/machine.c makes it. */

#define DEVICES_FIXED_TAG "fixed" /* its two shares: see relay/file_server.h */
#define DEVICES_LIVE_TAG "live"
#define DEVICES_FILES_VARIABLE "CELLBLOCK_FILES" /* how many each can hold open */

/* Mounts /dev, /proc and the cgroups in the first root, and loads the modules. */
bool devices_prepare(struct error *err);

/* The serial port that leads to the relay, or -1. */
int devices_open_link(struct error *err);

bool devices_add_entropy(struct bytes seed, struct error *err);

/* Sets the clock, if it is far enough off to be worth a jump. */
void devices_set_time(int64_t wall_us);

/* Has Linux forget files that are not in use, before a share runs out of descriptors. */
void devices_spare_shares(void);
