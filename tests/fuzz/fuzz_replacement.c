#include <assert.h>
#include <stdint.h>

#include "protocol/base/utf8.h"
#include "sessions/workspace/replacement.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* Up to the next '|'. */
static struct bytes take_field(struct bytes *rest)
{
    const char *bar = memchr(rest->data, '|', rest->len);
    struct bytes field = {rest->data, bar ? (size_t)(bar - rest->data) : rest->len};

    *rest = bytes_slice(*rest, field.len + (bar != NULL), rest->len);
    return field;
}

static size_t replace_plainly(struct bytes text, struct bytes old, struct bytes new,
                              struct buffer *out)
{
    size_t count = 0;

    for (size_t at = 0; at < text.len;) {
        bool is_here = text.len - at >= old.len && memcmp(text.data + at, old.data, old.len) == 0;

        buffer_append(out, is_here ? new : bytes_slice(text, at, at + 1));
        at += is_here ? old.len : 1;
        count += is_here;
    }
    return count;
}

static bool has(struct bytes text, const char *piece)
{
    return memmem(text.data, text.len, piece, strlen(piece)) != NULL;
}

static void save_on_windows(struct bytes text, struct buffer *out)
{
    buffer_add(out, "\xef\xbb\xbf");
    replace_plainly(text, BYTES("\n"), BYTES("\r\n"), out);
}

static void check_on_windows(const struct replacement *wish, struct bytes text,
                             struct bytes changed, struct replacement_result result)
{
    AUTO_BUFFER struct buffer saved = {0};
    AUTO_BUFFER struct buffer expected = {0};
    AUTO_BUFFER struct buffer out = {0};
    struct replacement_result again;

    save_on_windows(text, &saved);
    save_on_windows(changed, &expected);
    assert(replacement_apply(wish, buffer_bytes(&saved), &out, &again, &(struct error){0}));
    assert(bytes_equal(buffer_bytes(&out), buffer_bytes(&expected)));
    assert(again.count == result.count && again.line == result.line);
}

/* However its lines end, a text loses only what `old` has and `new` lacks. */
static void check_context_stays(struct bytes old, struct bytes text)
{
    AUTO_BUFFER struct buffer longer = {0};
    AUTO_BUFFER struct buffer out = {0};
    AUTO_BUFFER struct buffer restored = {0};
    struct replacement_result result;

    buffer_append(&longer, old);
    buffer_add(&longer, "|");

    struct replacement wish = {old, buffer_bytes(&longer), true};
    if (has(text, "|") || !replacement_apply(&wish, text, &out, &result, &(struct error){0}))
        return;
    assert(replace_plainly(buffer_bytes(&out), BYTES("|"), BYTES(""), &restored) == result.count);
    assert(bytes_equal(buffer_bytes(&restored), text));
}

/* The input is ALL|OLD|NEW|TEXT. A clean text changes as by a plain replacement, and so does the
 * same text with a BOM and CR LF, which it keeps. */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct bytes input = {(const char *)data, size};
    struct bytes text = input;
    struct replacement wish = {.is_everywhere = take_field(&text).len > 0};
    AUTO_BUFFER struct buffer out = {0};
    AUTO_BUFFER struct buffer expected = {0};
    struct replacement_result result;
    struct error err;

    wish.old = take_field(&text);
    wish.new = take_field(&text);
    check_context_stays(wish.old, text);

    bool is_done = replacement_apply(&wish, text, &out, &result, &err);
    if (has(input, "\r") || has(input, "\xef\xbb\xbf") || !utf8_is_valid(input) ||
        memchr(data, '\0', size) || (!is_done && err.kind != ERROR_CONFLICT))
        return 0;

    size_t count = replace_plainly(text, wish.old, wish.new, &expected);
    if (!is_done) {
        assert(count == 0 || !wish.is_everywhere);
        return 0;
    }
    assert(result.count == count && (count == 1 || wish.is_everywhere));
    assert(bytes_equal(buffer_bytes(&out), buffer_bytes(&expected)));
    if (has(text, "\n") && out.len < REPLACEMENT_MAX_BYTES / 4)
        check_on_windows(&wish, text, buffer_bytes(&out), result);
    return 0;
}
