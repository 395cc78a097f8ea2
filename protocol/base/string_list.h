#pragma once

#include <jansson.h>
#include <stdbool.h>
#include <stddef.h>

#include "protocol/base/macros.h"

/* Owned strings in order. Starts as {0}; once it has an item, `items` ends with NULL and so
 * serves as an argv. */
struct string_list {
    char **items;
    size_t count;
};

void string_list_add(struct string_list *list, const char *text);
void string_list_extend(struct string_list *list, const struct string_list *more);
bool string_list_has(const struct string_list *list, const char *text);

/* Adds the non-empty pieces of `text`, which may be NULL. */
void string_list_split(struct string_list *list, const char *text, char separator);

/* Replaces each `placeholder` in each item. */
void string_list_substitute(struct string_list *list, const char *placeholder, const char *value);

/* For lists of NAME=VALUE. Setting a name again replaces its value. */
void string_list_set_variable(struct string_list *list, const char *name, const char *value);
void string_list_merge_variables(struct string_list *list, const struct string_list *more);
const char *string_list_variable(const struct string_list *list, const char *name);

/* A new array, or NULL if an item is not UTF-8. */
json_t *string_list_to_json(const struct string_list *list);

void string_list_clear(struct string_list *list);
#define AUTO_STRINGS CLEANUP(string_list_clear)
