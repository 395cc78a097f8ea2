#include "protocol/nbformat/sql_options.h"

#include <stdlib.h>

#include "protocol/base/alloc.h"
#include "protocol/base/json_check.h"
#include "protocol/base/members.h"
#include "protocol/nbformat/metadata.h"
#include "protocol/nbformat/python_value.h"

#define LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ_"
#define KEYWORDS                                                                                   \
    " False None True __debug__ and as assert async await break class continue def del elif else " \
    "except finally for from global if import in is lambda nonlocal not or pass raise return try " \
    "while with yield "

static const char *const keys[] = {"parameters", "result_variable"};

static struct bytes member_of(struct bytes object, const char *key)
{
    struct bytes value = json_raw_member(object, key);

    return bytes_is(value, "null") ? BYTES("") : value;
}

static char *combine(struct bytes object, struct bytes overrides)
{
    AUTO_BUFFER struct buffer options = {0};

    buffer_add(&options, "{");
    for (size_t i = 0; i < ARRAY_LEN(keys); i++) {
        struct bytes override = member_of(overrides, keys[i]);

        MEMBERS_ADD(&options,
                    MEMBER_RAW(keys[i], override.len > 0 ? override : member_of(object, keys[i])));
    }
    buffer_add(&options, "}");
    return options.len > strlen("{}") ? buffer_take(&options) : NULL;
}

bool sql_options_make(const char *parameters, const char *variable, char **options,
                      struct error *err)
{
    AUTO_BUFFER struct buffer text = {0};

    MEMBERS_WRITE(&text, MEMBER_RAW("parameters", bytes_of(parameters ?: "")),
                  MEMBER_TEXT("result_variable", variable));
    if (!sql_options_check(text.data, err))
        return false;
    *options = combine(buffer_bytes(&text), BYTES(""));
    return true;
}

char *sql_options_of_cell(struct bytes metadata)
{
    return combine(json_raw_member(metadata, "cellblock"), BYTES(""));
}

char *sql_options_merge(const char *options, const char *overrides)
{
    return combine(bytes_of(options ?: ""), bytes_of(overrides ?: ""));
}

void sql_options_set(struct buffer *metadata, const char *options)
{
    for (size_t i = 0; i < ARRAY_LEN(keys); i++)
        metadata_set_own(metadata, keys[i], member_of(bytes_of(options ?: ""), keys[i]));
}

static bool add_variable(struct buffer *out, struct bytes json, struct error *err)
{
    AUTO_BUFFER struct buffer decoded = {0};

    json_raw_decode(json, &decoded);

    struct bytes name = buffer_bytes(&decoded);
    AUTO_FREE char *word = alloc_format(" %s ", name.data);
    if (strspn(name.data, LETTERS) == 0 || strspn(name.data, LETTERS "0123456789") != name.len ||
        strstr(KEYWORDS, word))
        return error_set(
            err, ERROR_INVALID,
            "\"result_variable\" must be a Python name, of ASCII letters, digits and _");
    buffer_append(out, name);
    return true;
}

bool sql_options_to_python(const char *options, struct buffer *parameters, struct buffer *variable,
                           struct error *err)
{
    struct bytes object = bytes_of(options ?: "{}");

    if (object.len > SQL_OPTIONS_MAX_BYTES)
        return error_set(err, ERROR_TOO_LARGE,
                         "\"parameters\" are over %zu bytes; put that much in a file",
                         SQL_OPTIONS_MAX_BYTES);
    if (!json_check_object(object))
        return error_set(err, ERROR_INVALID, "\"parameters\" are not JSON");

    struct bytes values = member_of(object, "parameters");
    struct bytes name = member_of(object, "result_variable");

    if (values.len > 0 && !json_raw_is_array(values) && !json_raw_is_object(values))
        return error_set(err, ERROR_INVALID,
                         "\"parameters\" must be an array, for ? and $1, or an object, for $name");
    if (values.len > 0 && !python_value_add(parameters, values, err))
        return error_wrap(err, "\"parameters\"");
    return name.len == 0 || add_variable(variable, name, err);
}

bool sql_options_check(const char *options, struct error *err)
{
    AUTO_BUFFER struct buffer ignored = {0};

    return sql_options_to_python(options, &ignored, &ignored, err);
}
