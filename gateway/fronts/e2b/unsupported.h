#pragma once

#include <jansson.h>

#include "protocol/base/error.h"

/* Fails with ERROR_UNSUPPORTED if `options`, which may be NULL, sets one of `keys` to something
 * that is not empty. The list ends with NULL. */
bool e2b_refuse_options(const json_t *options, const char *const keys[], struct error *err);
