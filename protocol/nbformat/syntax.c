#include "protocol/nbformat/syntax.h"

#include <jansson.h>

#include "protocol/base/json_check.h"
#include "protocol/base/utf8.h"

/* jansson is asked only to locate a fault, but builds a tree many times the size of the text. */
#define MAX_LOCATED_BYTES (2 * MIB)

static size_t line_number(struct bytes text, size_t at)
{
    size_t line = 1;

    for (size_t i = 0; i < at; i++)
        line += text.data[i] == '\n';
    return line;
}

static bool check_encoding(struct bytes text, struct error *err)
{
    if (bytes_starts_with(text, "\xff\xfe") || bytes_starts_with(text, "\xfe\xff") ||
        (text.len >= 2 && (text.data[0] == '\0') != (text.data[1] == '\0')))
        return error_set(err, ERROR_INVALID, "the notebook is in UTF-16; save it as UTF-8");
    if (bytes_starts_with(text, "\x1f\x8b") || bytes_starts_with(text, "PK\x03\x04"))
        return error_set(err, ERROR_INVALID, "this is a compressed file, not a notebook");
    for (size_t at = 0, len; at < text.len; at += len) {
        len = utf8_char_len(bytes_slice(text, at, text.len));
        if (len == 0)
            return error_set(err, ERROR_INVALID,
                             "the notebook is not UTF-8: line %zu has the byte 0x%02X",
                             line_number(text, at), (unsigned char)text.data[at]);
    }
    return true;
}

static bool explain_fault(struct bytes text, struct error *err)
{
    const struct bytes conflict = BYTES("\n<<<<<<< ");
    const char *marker = memmem(text.data, text.len, conflict.data, conflict.len);
    struct bytes content = bytes_trim(text);
    json_error_t fault;

    if (content.len == 0)
        return error_set(err, ERROR_INVALID, "the notebook is empty: it holds no JSON");
    if (marker)
        return error_set(err, ERROR_INVALID, "the notebook has a merge conflict at line %zu",
                         line_number(text, (size_t)(marker - text.data) + 1));
    if (bytes_starts_with(content, "version https://git-lfs"))
        return error_set(err, ERROR_INVALID, "this is a Git LFS pointer, not the notebook itself");
    if (bytes_starts_with(content, "<"))
        return error_set(err, ERROR_INVALID, "this is HTML or XML, not a notebook's JSON");
    if (!bytes_starts_with(content, "{"))
        return error_set(err, ERROR_INVALID, "a notebook must be a JSON object");
    if (text.len <= MAX_LOCATED_BYTES) {
        json_auto_t *tree =
            json_loadb(text.data, text.len, JSON_ALLOW_NUL | JSON_DECODE_INT_AS_REAL, &fault);

        if (!tree && json_error_code(&fault) != json_error_premature_end_of_input)
            return error_set(err, ERROR_INVALID, "the notebook is not valid JSON at line %d: %s",
                             fault.line, fault.text);
    } else if (bytes_ends_with(content, "}")) {
        return error_set(err, ERROR_INVALID, "the notebook is not valid JSON");
    }
    return error_set(err, ERROR_INVALID, "the notebook's JSON is cut short at line %zu",
                     line_number(text, text.len));
}

bool syntax_find_object(struct bytes file, struct buffer *mended, struct bytes *object,
                        struct error *err)
{
    while (bytes_starts_with(file, BYTE_ORDER_MARK))
        file = bytes_slice(file, strlen(BYTE_ORDER_MARK), file.len);
    *object = file;
    if (json_check_object(file))
        return true;

    /* Mending would put U+FFFD for such bytes, and so change the user's code without a word. */
    if (!check_encoding(file, err))
        return false;

    bool valid = json_check_mend(file, mended);
    *object = buffer_bytes(mended);
    return valid || explain_fault(*object, err);
}
