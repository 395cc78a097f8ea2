#include "gateway/fronts/common/argument.h"

#include <inttypes.h>
#include <stdlib.h>

enum {
    MAX_VARIABLES = 1000
};

bool argument_read_integer(const char *name, const char *text, int64_t lowest, int64_t highest,
                           int64_t *out, struct error *err)
{
    char *end = NULL;
    int64_t value = text ? strtoll(text, &end, 10) : 0;

    if (!text)
        return true;
    if (end == text || *end != '\0' || value < lowest || value > highest) {
        return error_set(err, ERROR_INVALID,
                         "\"%s\" must be a whole number from %" PRId64 " to %" PRId64, name, lowest,
                         highest);
    }
    *out = value;
    return true;
}

bool argument_read_variables(const json_t *object, const char *key, struct string_list *out,
                             struct error *err)
{
    if (json_object_size(json_object_get(object, key)) > MAX_VARIABLES)
        return error_set(err, ERROR_INVALID, "\"%s\" has over %d variables", key, MAX_VARIABLES);
    return json_field_variables(object, key, out, err);
}
