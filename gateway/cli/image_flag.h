#pragma once

#include "gateway/server/config.h"

/* clang-format off */
#define IMAGE_FLAG(text) {"image", 0, "REFERENCE", "Run in this OCI image", .value = (text)}
/* clang-format on */

/* Whoever runs a command without a server is the operator too, so `reference` becomes the image of
 * every profile. Does nothing if it is NULL. */
bool image_flag_apply(struct config *config, const char *reference, struct error *err);
