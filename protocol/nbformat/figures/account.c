#include "protocol/nbformat/figures/account.h"

#include <sys/param.h>

#include "protocol/base/utf8.h"

#define MAX_READ_BYTES (8 * MIB)

enum {
    MAX_READINGS = 16, /* of the whole input: many series may draw on one table */
    MAX_LABEL_BYTES = 200,
};

struct account account_start(size_t input_bytes, struct buffer *out)
{
    return (struct account){out, .bytes_left = MIN(MAX_READINGS * input_bytes, MAX_READ_BYTES)};
}

void account_end(struct account *account)
{
    if (account->lines > ACCOUNT_MAX_LINES)
        buffer_format(account->out, "\n[%zu more left out]", account->lines - ACCOUNT_MAX_LINES);
}

bool account_line(struct account *account, size_t indent, const char *start)
{
    if (++account->lines > ACCOUNT_MAX_LINES)
        return false;
    buffer_end_line(account->out);
    buffer_format(account->out, "%*s%s", (int)(2 * indent), "", start);
    return true;
}

bool account_afford(struct account *account, size_t bytes)
{
    if (bytes > account->bytes_left)
        return false;
    account->bytes_left -= bytes;
    return true;
}

void account_write_value(struct bytes value, struct buffer *out)
{
    AUTO_BUFFER struct buffer decoded = {0};
    size_t start = out->len;

    json_raw_decode(value, &decoded);

    struct bytes text = json_raw_is_string(value) ? buffer_bytes(&decoded) : value;
    size_t len = utf8_boundary(text, MIN(text.len, MAX_LABEL_BYTES));

    buffer_append(out, bytes_slice(text, 0, len));
    for (size_t i = start; i < out->len; i++) {
        if ((unsigned char)out->data[i] < ' ')
            out->data[i] = ' ';
    }
    buffer_add(out, len < text.len ? "…" : "");
}

bool account_add_label(struct account *account, const char *before, struct bytes label,
                       const char *after)
{
    AUTO_BUFFER struct buffer text = {0};

    if (json_raw_is_object(label))
        label = json_raw_member(label, "text");
    if (!json_raw_is_array(label) && !bytes_is(label, "null"))
        account_write_value(label, &text);
    for (struct json_raw_cursor lines = {.container = label};
         json_raw_is_array(label) && text.len < MAX_LABEL_BYTES && json_raw_next(&lines);) {
        buffer_add(&text, text.len > 0 ? " " : "");
        account_write_value(lines.value, &text);
    }
    if (text.len == 0 || account->lines > ACCOUNT_MAX_LINES)
        return false;
    buffer_add(account->out, before);
    buffer_append(account->out, buffer_bytes(&text));
    buffer_add(account->out, after);
    return true;
}
