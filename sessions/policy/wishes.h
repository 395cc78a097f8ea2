#pragma once

#include "protocol/base/string_list.h"

/* A new {"packages", "image"}, as in a request, from a Jupyter client's KERNEL_PACKAGES, which has
 * spaces between its words or is the object itself, and KERNEL_IMAGE. Each is left out if its
 * variable is empty. */
json_t *wishes_of_variables(const struct string_list *env);
