#pragma once

#include "protocol/base/json_raw.h"
#include "protocol/base/packet.h"
#include "protocol/base/string_list.h"

/* Reads packets as text. Init is static, and not every distribution has a static jansson. */

/* Each reads a member of an object. One that is absent, or of another type, is NULL, 0 or false. */

/* The caller frees it. */
char *packets_string(struct bytes object, const char *key);
int64_t packets_integer(struct bytes object, const char *key);
bool packets_is_true(struct bytes object, const char *key);

/* Appends the strings of an array. */
void packets_strings(struct bytes object, const char *key, struct string_list *out);

/* The text of a string value, which the caller frees; NULL for any other value. */
char *packets_decode(struct bytes value);
