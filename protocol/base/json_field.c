#include "protocol/base/json_field.h"

#include <inttypes.h>

#include "protocol/base/alloc.h"
#include "protocol/base/file.h"
#include "protocol/base/utf8.h"

/* jansson quotes the text at fault, which may be a token or a secret. Only a key is left in. */
static const char *describe(json_error_t *problem)
{
    char *quotation = strstr(problem->text, " near '");

    if (json_error_code(problem) == json_error_null_character)
        return "a string holds a NUL";
    if (quotation && json_error_code(problem) != json_error_duplicate_key)
        *quotation = '\0';
    return problem->text;
}

json_t *json_parse_object(struct bytes text, struct error *err)
{
    json_error_t problem;

    if (bytes_starts_with(text, "\xff\xfe") || bytes_starts_with(text, "\xfe\xff")) {
        error_set(err, ERROR_INVALID, "the JSON is UTF-16; save it as UTF-8");
        return NULL;
    }
    text = utf8_skip_mark(text);

    AUTO_JSON json_t *value = json_loadb(text.len > 0 ? text.data : "", text.len,
                                         JSON_REJECT_DUPLICATES | JSON_DECODE_ANY, &problem);
    if (!value) {
        error_set(err, ERROR_INVALID, "invalid JSON at line %d, column %d: %s", problem.line,
                  problem.column, describe(&problem));
        return NULL;
    }
    if (!json_is_object(value)) {
        error_set(err, ERROR_INVALID, "expected a JSON object");
        return NULL;
    }
    return TAKE(value);
}

json_t *json_read_object(const char *path, size_t max_bytes, struct error *err)
{
    AUTO_BUFFER struct buffer text = {0};

    if (!file_read(path, max_bytes, &text, err))
        return NULL;

    json_t *object = json_parse_object(buffer_bytes(&text), err);
    if (!object)
        error_wrap(err, "%s", path);
    return object;
}

char *json_to_text(const json_t *value)
{
    return alloc_check(json_dumps(value, JSON_COMPACT | JSON_ENCODE_ANY | JSON_REAL_PRECISION(15)));
}

json_t *json_lossy_string(const char *text)
{
    AUTO_FREE char *copy = alloc_string(text);

    utf8_mask_invalid(copy);
    return json_string(copy);
}

static json_t *present(const json_t *object, const char *key)
{
    json_t *value = json_object_get(object, key);

    return json_is_null(value) ? NULL : value;
}

static bool wrong_type(const char *key, const char *expected, struct error *err)
{
    return error_set(err, ERROR_INVALID, "\"%s\" must be %s", key, expected);
}

bool json_field_string(const json_t *object, const char *key, const char **out, struct error *err)
{
    json_t *value = present(object, key);

    if (value && !json_is_string(value))
        return wrong_type(key, "a string", err);
    if (value)
        *out = json_string_value(value);
    return true;
}

bool json_field_bool(const json_t *object, const char *key, bool *out, struct error *err)
{
    json_t *value = present(object, key);

    if (value && !json_is_boolean(value))
        return wrong_type(key, "true or false", err);
    if (value)
        *out = json_is_true(value);
    return true;
}

/* Many encoders write 20 as 20.0. Past 2^53 such a number may already have been rounded. */
static bool read_whole(const json_t *value, int64_t *out)
{
    double real = json_real_value(value);

    if (json_is_real(value) && real > -0x1p53 && real < 0x1p53) {
        *out = (int64_t)real;
        return (double)*out == real;
    }
    *out = json_integer_value(value);
    return json_is_integer(value);
}

bool json_field_integer(const json_t *object, const char *key, int64_t lowest, int64_t highest,
                        int64_t *out, struct error *err)
{
    json_t *value = present(object, key);
    int64_t number = 0;

    if (!value)
        return true;
    if (!read_whole(value, &number) || number < lowest || number > highest) {
        return error_set(err, ERROR_INVALID,
                         "\"%s\" must be a whole number from %" PRId64 " to %" PRId64, key, lowest,
                         highest);
    }
    *out = number;
    return true;
}

bool json_field_number(const json_t *object, const char *key, double lowest, double highest,
                       double *out, struct error *err)
{
    json_t *value = present(object, key);

    if (!value)
        return true;
    if (!json_is_number(value) || json_number_value(value) < lowest ||
        json_number_value(value) > highest) {
        return error_set(err, ERROR_INVALID, "\"%s\" must be a number from %.15g to %.15g", key,
                         lowest, highest);
    }
    *out = json_number_value(value);
    return true;
}

bool json_field_object(const json_t *object, const char *key, json_t **out, struct error *err)
{
    json_t *value = present(object, key);

    if (value && !json_is_object(value))
        return wrong_type(key, "an object", err);
    if (value)
        *out = value;
    return true;
}

bool json_field_array(const json_t *object, const char *key, json_t **out, struct error *err)
{
    json_t *value = present(object, key);

    if (value && !json_is_array(value))
        return wrong_type(key, "an array", err);
    if (value)
        *out = value;
    return true;
}

bool json_field_strings(const json_t *object, const char *key, struct string_list *out,
                        struct error *err)
{
    json_t *array = present(object, key);
    json_t *item;
    size_t i;

    if (array && !json_is_array(array))
        return wrong_type(key, "an array of strings", err);
    json_array_foreach (array, i, item) {
        if (!json_is_string(item))
            return wrong_type(key, "an array of strings", err);
        string_list_add(out, json_string_value(item));
    }
    return true;
}

bool json_field_variables(const json_t *object, const char *key, struct string_list *out,
                          struct error *err)
{
    json_t *variables = NULL;
    const char *name;
    json_t *value;

    if (!json_field_object(object, key, &variables, err))
        return false;
    json_object_foreach (variables, name, value) {
        if (name[0] == '\0' || strchr(name, '='))
            return error_set(err, ERROR_INVALID, "\"%s\": \"%s\" cannot name a variable", key,
                             name);
        if (!json_is_string(value))
            return error_set(err, ERROR_INVALID, "\"%s\": \"%s\" must be a string", key, name);
        string_list_set_variable(out, name, json_string_value(value));
    }
    return true;
}

bool json_field_require(const json_t *object, const char *key, struct error *err)
{
    return present(object, key) || error_set(err, ERROR_INVALID, "\"%s\" is missing", key);
}

bool json_field_only(json_t *object, const char *const known[], struct error *err)
{
    const char *key;
    json_t *value;

    json_object_foreach (object, key, value) {
        size_t i = 0;

        while (known[i] && strcmp(known[i], key) != 0)
            i++;
        if (!known[i])
            return error_set(err, ERROR_INVALID, "unknown key \"%s\"", key);
    }
    return true;
}
