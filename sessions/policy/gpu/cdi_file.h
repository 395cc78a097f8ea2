#pragma once

#include <jansson.h>

#include "protocol/base/error.h"

/* Files of the Container Device Interface, in YAML or JSON, such as `nvidia-ctk cdi generate`
 * writes. */

/* Reads the file at `path`. If that is a folder, or NULL for the standard ones, it reads the last
 * file there that describes NVIDIA's GPUs. */
json_t *cdi_file_read(const char *path, struct error *err);
