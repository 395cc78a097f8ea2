#pragma once

#include <jansson.h>

#include "protocol/base/bytes.h"
#include "protocol/base/error.h"

/* Parses the first YAML document, which must be a mapping. Every scalar but a null becomes a
 * string, and aliases are refused. The caller has capped the size of `text`. */
json_t *yaml_parse_object(struct bytes text, struct error *err);
