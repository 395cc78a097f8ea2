#pragma once

#include <jansson.h>

#include "protocol/base/bytes.h"
#include "protocol/base/error.h"
#include "protocol/base/string_list.h"

/* The configuration of an OCI image, which is hostile. */

/* A new object with those of its ENV that hold in a jail. Fails if it is for another machine. */
json_t *image_config_read(struct bytes text, struct error *err);

/* Puts the member "env" of `facts` beneath the variables that `env` has already. */
bool image_config_apply(const json_t *facts, struct string_list *env, struct error *err);
