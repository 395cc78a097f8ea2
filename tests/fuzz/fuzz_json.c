/* The allocation-free JSON reader, held against jansson and against its own writer. */

#include <stdlib.h>

#include "protocol/base/alloc.h"
#include "protocol/base/json_check.h"
#include "protocol/base/json_field.h"
#include "protocol/base/json_raw.h"
#include "protocol/base/utf8.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

enum {
    MAX_COMPARED_DEPTH = 32
};

static void require(bool condition)
{
    if (!condition)
        abort();
}

static bool decodes_to(struct bytes raw, const char *text, size_t len)
{
    AUTO_BUFFER struct buffer decoded = {0};

    json_raw_decode(raw, &decoded);
    return decoded.len == len && memcmp(buffer_bytes(&decoded).data, text, len) == 0;
}

static void compare(struct bytes raw, json_t *json, int depth);

static void compare_members(struct bytes raw, json_t *object, int depth)
{
    const char *key;
    json_t *value;

    json_object_foreach (object, key, value)
        compare(json_raw_member(raw, key), value, depth + 1);
}

static void compare_items(struct bytes raw, json_t *array, int depth)
{
    size_t count = 0;

    for (struct json_raw_cursor cursor = {.container = raw}; json_raw_next(&cursor);)
        compare(cursor.value, json_array_get(array, count++), depth + 1);
    require(count == json_array_size(array));
}

static void compare(struct bytes raw, json_t *json, int depth)
{
    int64_t number = 0;

    require(json && raw.len > 0);
    require(json_raw_is_object(raw) == json_is_object(json));
    require(json_raw_is_array(raw) == json_is_array(json));
    require(json_raw_is_string(raw) == json_is_string(json));
    require(json_raw_integer(raw, &number) == json_is_integer(json));
    require(number == json_integer_value(json));
    if (json_is_string(json))
        require(decodes_to(raw, json_string_value(json), json_string_length(json)));
    if (json_is_object(json) && depth < MAX_COMPARED_DEPTH)
        compare_members(raw, json, depth);
    if (json_is_array(json) && depth < MAX_COMPARED_DEPTH)
        compare_items(raw, json, depth);
}

/* What the grammar allows and jansson does not. */
static bool is_beyond_jansson(const json_error_t *problem)
{
    enum json_error_code code = json_error_code(problem);

    return code == json_error_numeric_overflow || code == json_error_null_byte_in_key ||
           code == json_error_stack_overflow || strstr(problem->text, "invalid Unicode");
}

static void check_reading(struct bytes text)
{
    json_error_t problem;
    AUTO_JSON json_t *json = json_loadb(text.data, text.len, JSON_ALLOW_NUL, &problem);

    if (!json_check_object(text)) {
        /* jansson passes over a NUL that follows a number or a word. */
        require(!json_is_object(json) || memchr(text.data, '\0', text.len));
        return;
    }
    require(json || is_beyond_jansson(&problem));
    if (json)
        compare(text, json, 0);

    for (struct json_raw_cursor cursor = {.container = text}; json_raw_next(&cursor);) {
        AUTO_BUFFER struct buffer decoded = {0};

        json_raw_decode(cursor.key, &decoded);
        json_raw_decode(cursor.value, &decoded);
        require(utf8_is_valid(buffer_bytes(&decoded)));
    }
}

static void check_mending(struct bytes text)
{
    AUTO_BUFFER struct buffer mended = {0};
    bool is_object = json_check_mend(text, &mended);

    require(mended.len <= 3 * text.len);
    if (json_check_object(text))
        require(is_object && mended.len == text.len && !memcmp(mended.data, text.data, text.len));
    else if (is_object)
        check_reading(buffer_bytes(&mended));
}

static void check_writing(struct bytes text)
{
    AUTO_BUFFER struct buffer quoted = {0};

    json_raw_add_string(&quoted, text);

    AUTO_JSON json_t *read =
        json_loadb(quoted.data, quoted.len, JSON_DECODE_ANY | JSON_ALLOW_NUL, NULL);
    require(json_is_string(read));
    require(decodes_to(buffer_bytes(&quoted), text.data, text.len) == utf8_is_valid(text));
}

static void check_utf8(struct bytes text)
{
    AUTO_JSON json_t *string = json_stringn(text.data, text.len);
    AUTO_FREE char *masked = alloc_substring(text.data, text.len);

    require(utf8_is_valid(text) == (string != NULL));
    if (string)
        require(utf8_is_valid(bytes_slice(text, 0, utf8_boundary(text, text.len / 2))));
    utf8_mask_invalid(masked);
    require(utf8_is_valid(bytes_of(masked)));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct bytes text = {(const char *)data, size};

    check_reading(text);
    check_mending(text);
    check_writing(text);
    check_utf8(text);
    return 0;
}
