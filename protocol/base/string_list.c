#include "protocol/base/string_list.h"

#include <stdlib.h>
#include <string.h>

#include "protocol/base/alloc.h"
#include "protocol/base/buffer.h"

static void adopt(struct string_list *list, char *text)
{
    list->items = alloc_resize(list->items, list->count + 2, sizeof(*list->items));
    list->items[list->count++] = text;
    list->items[list->count] = NULL;
}

void string_list_add(struct string_list *list, const char *text)
{
    adopt(list, alloc_string(text));
}

void string_list_extend(struct string_list *list, const struct string_list *more)
{
    for (size_t i = 0; i < more->count; i++)
        string_list_add(list, more->items[i]);
}

bool string_list_has(const struct string_list *list, const char *text)
{
    for (size_t i = 0; i < list->count; i++) {
        if (strcmp(list->items[i], text) == 0)
            return true;
    }
    return false;
}

void string_list_split(struct string_list *list, const char *text, char separator)
{
    while (text && *text) {
        const char *end = strchrnul(text, separator);

        if (end > text)
            adopt(list, alloc_substring(text, (size_t)(end - text)));
        text = *end ? end + 1 : end;
    }
}

void string_list_substitute(struct string_list *list, const char *placeholder, const char *value)
{
    for (size_t i = 0; i < list->count; i++) {
        const char *text = list->items[i];
        struct buffer out = {0};

        for (const char *found; (found = strstr(text, placeholder));) {
            buffer_append(&out, (struct bytes){text, (size_t)(found - text)});
            buffer_add(&out, value);
            text = found + strlen(placeholder);
        }
        buffer_add(&out, text);
        free(list->items[i]);
        list->items[i] = buffer_take(&out);
    }
}

static char **find_variable(const struct string_list *list, const char *name)
{
    size_t len = strlen(name);

    for (size_t i = 0; i < list->count; i++) {
        if (strncmp(list->items[i], name, len) == 0 && list->items[i][len] == '=')
            return &list->items[i];
    }
    return NULL;
}

void string_list_set_variable(struct string_list *list, const char *name, const char *value)
{
    char *entry = alloc_format("%s=%s", name, value);
    char **slot = find_variable(list, name);

    if (!slot) {
        adopt(list, entry);
        return;
    }
    free(*slot);
    *slot = entry;
}

void string_list_merge_variables(struct string_list *list, const struct string_list *more)
{
    for (size_t i = 0; i < more->count; i++) {
        size_t len = strcspn(more->items[i], "=");
        AUTO_FREE char *name = alloc_substring(more->items[i], len);

        string_list_set_variable(list, name, more->items[i] + len + 1);
    }
}

const char *string_list_variable(const struct string_list *list, const char *name)
{
    char **slot = find_variable(list, name);

    return slot ? *slot + strlen(name) + 1 : NULL;
}

json_t *string_list_to_json(const struct string_list *list)
{
    json_t *array = json_array();

    for (size_t i = 0; i < list->count; i++) {
        if (json_array_append_new(array, json_string(list->items[i])) < 0) {
            json_decref(array);
            return NULL;
        }
    }
    return array;
}

void string_list_clear(struct string_list *list)
{
    for (size_t i = 0; i < list->count; i++)
        free(list->items[i]);
    free(list->items);
    *list = (struct string_list){0};
}
