#pragma once

#include <jansson.h>
#include <stdint.h>

#include "protocol/base/bytes.h"
#include "protocol/base/error.h"
#include "protocol/base/string_list.h"

/* JSON that we own: config, request bodies, control messages. A kernel's JSON never comes here,
 * because jansson rejects or rewrites values that kernels send; see json_scan.h. */

#define AUTO_JSON CLEANUP(json_decrefp)

/* Parses one object, skipping a byte-order mark. The caller has capped the size of `text`. */
json_t *json_parse_object(struct bytes text, struct error *err);
json_t *json_read_object(const char *path, size_t max_bytes, struct error *err);

/* Compact text, which the caller frees. */
char *json_to_text(const json_t *value);

/* A string from bytes that may not be UTF-8. */
json_t *json_lossy_string(const char *text);

/* Each reader leaves `*out` alone when the key is absent or null, so set the default first.
 * A wrong type or range is an ERROR_INVALID that names the key. Pointers are borrowed. */
bool json_field_string(const json_t *object, const char *key, const char **out, struct error *err);
bool json_field_bool(const json_t *object, const char *key, bool *out, struct error *err);
bool json_field_integer(const json_t *object, const char *key, int64_t lowest, int64_t highest,
                        int64_t *out, struct error *err);
bool json_field_number(const json_t *object, const char *key, double lowest, double highest,
                       double *out, struct error *err);
bool json_field_object(const json_t *object, const char *key, json_t **out, struct error *err);
bool json_field_array(const json_t *object, const char *key, json_t **out, struct error *err);

/* Appends an array of strings to `out`. */
bool json_field_strings(const json_t *object, const char *key, struct string_list *out,
                        struct error *err);

/* Sets each member of an object of strings in `out`, as NAME=VALUE. */
bool json_field_variables(const json_t *object, const char *key, struct string_list *out,
                          struct error *err);

bool json_field_require(const json_t *object, const char *key, struct error *err);

/* Fails on the first key that is not in `known`, which ends with NULL. */
bool json_field_only(json_t *object, const char *const known[], struct error *err);
