#pragma once

#include <jansson.h>

#include "protocol/base/error.h"

/* What a jail is given for its GPUs, as the member `gpus` of its plan. It is stored: never change
 * what a key means. Each may be absent.
 *
 *   "names"   [NAME]          the GPUs, as their CDI file calls them
 *   "mounts"  {JAIL: HOST}    device nodes beneath /dev, and files and folders, all read-only
 *   "links"   {JAIL: TARGET}
 *   "env"     {NAME: VALUE}   variables that belong to these GPUs alone */

#define JAIL_GPU_DIR "/run/cellblock-gpu"
#define JAIL_GPU_LIBRARIES JAIL_GPU_DIR "/lib" /* on LD_LIBRARY_PATH */

enum {
    JAIL_GPUS_MAX_PATHS = 512 /* for each of "mounts" and "links" */
};

bool jail_gpus_check(json_t *gpus, struct error *err);

/* Adds the members of `more` to those of `gpus`. */
void jail_gpus_merge(json_t *gpus, json_t *more);
