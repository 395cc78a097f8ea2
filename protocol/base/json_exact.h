#pragma once

#include <jansson.h>

#include "protocol/base/bytes.h"
#include "protocol/base/error.h"

/* As json_parse_object, but the member `key` becomes a string that holds its JSON as it was
 * written, since jansson would round its numbers or refuse them. */
json_t *json_parse_object_keeping(struct bytes text, const char *key, struct error *err);
