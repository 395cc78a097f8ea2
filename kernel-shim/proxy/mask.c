#include "kernel-shim/proxy/mask.h"

#include <strings.h>
#include <sys/param.h>

#include "protocol/base/alloc.h"
#include "protocol/base/base64.h"
#include "protocol/egress/secrets.h"

#define ALPHANUMERIC "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789"

/* What is held back may not depend on a value's text, or code that can have guesses echoed would
 * learn it from the delays, one byte at a time. So every value counts as having all of these. */
#define USUAL_CHARACTERS ALPHANUMERIC "+/=_.~%\\-"

enum {
    /* One that is shorter may well be a word, which packages and pages have for other reasons. */
    MIN_MASKED_PASSWORD_BYTES = 16
};

static void fold(char *text, size_t len)
{
    for (size_t i = 0; i < len; i++)
        text[i] = (char)(text[i] >= 'A' && text[i] <= 'Z' ? text[i] - 'A' + 'a' : text[i]);
}

static void note_inner(struct proxy_mask *mask, const char *characters)
{
    for (; *characters; characters++)
        mask->is_inner[(unsigned char)*characters] = true;
}

static void add_form(struct proxy_mask *mask, struct bytes text)
{
    AUTO_FREE char *form = alloc_substring(text.data, text.len);

    fold(form, text.len);
    if (text.len == 0 || string_list_has(&mask->forms, form))
        return;
    string_list_add(&mask->forms, form);
    mask->reach = MAX(mask->reach, text.len - 1);
    note_inner(mask, form);
}

/* A value is encoded in one of three ways, by how many bytes precede it. The characters at its ends
 * also carry bits of its neighbours, and are left out. */
static void add_base64(struct proxy_mask *mask, const char *value, size_t offset)
{
    AUTO_FREE char *shifted = alloc_format("%*s%s", (int)offset, "", value);
    AUTO_BUFFER struct buffer text = {0};
    size_t start = (offset * 4 + 2) / 3;
    size_t end = strlen(shifted) * 4 / 3;

    base64_encode(bytes_of(shifted), &text);
    add_form(mask, bytes_slice(buffer_bytes(&text), start, end));
    for (char *c = text.data; (c = strpbrk(c, "+/"));)
        *c = *c == '+' ? '-' : '_';
    add_form(mask, bytes_slice(buffer_bytes(&text), start, end));
}

static void add_url_form(struct proxy_mask *mask, const char *value, const char *kept)
{
    AUTO_BUFFER struct buffer text = {0};

    for (const char *c = value; *c; c++) {
        if (strchr(ALPHANUMERIC, *c) || strchr(kept, *c))
            buffer_format(&text, "%c", *c);
        else
            buffer_format(&text, "%%%02x", (unsigned char)*c);
    }
    add_form(mask, buffer_bytes(&text));
}

static void add_json_form(struct proxy_mask *mask, const char *value, const char *escaped,
                          const char *numbered)
{
    AUTO_BUFFER struct buffer text = {0};

    for (const char *c = value; *c; c++) {
        if (strchr(numbered, *c))
            buffer_format(&text, "\\u%04x", *c);
        else
            buffer_format(&text, "%s%c", strchr(escaped, *c) ? "\\" : "", *c);
    }
    add_form(mask, buffer_bytes(&text));
}

void proxy_mask_add(struct proxy_mask *mask, const char *value)
{
    if (strlen(value) < EGRESS_MIN_MASKED_BYTES)
        return;
    note_inner(mask, USUAL_CHARACTERS);
    add_form(mask, bytes_of(value));
    for (size_t offset = 0; offset < 3; offset++)
        add_base64(mask, value, offset);
    add_url_form(mask, value, "-._~");
    add_url_form(mask, value, "-._~/");
    add_url_form(mask, value, "-._~!*'()");

    /* As most encoders write it, and then as those of PHP, Go, Gson and .NET do. */
    add_json_form(mask, value, "\"\\", "");
    add_json_form(mask, value, "\"\\/", "");
    add_json_form(mask, value, "\"\\", "<>&");
    add_json_form(mask, value, "\"\\", "<>&='");
    add_json_form(mask, value, "\\", "<>&+'\"`");
}

void proxy_mask_add_header(struct proxy_mask *mask, const char *value)
{
    const char *space = strchr(value, ' ');
    const char *token = space ? space + 1 : value;
    AUTO_BUFFER struct buffer login = {0};

    proxy_mask_add(mask, strlen(token) >= EGRESS_MIN_MASKED_BYTES ? token : value);
    if (strncasecmp(value, "Basic ", strlen("Basic ")) != 0 ||
        !base64_decode(bytes_of(token), &login))
        return;

    /* Some services take the token as the user, with no password. */
    char *colon = strchr(buffer_bytes(&login).data, ':');
    if (!colon)
        return;
    *colon = '\0';

    const char *password = colon[1] ? colon + 1 : login.data;
    if (strlen(password) >= MIN_MASKED_PASSWORD_BYTES)
        proxy_mask_add(mask, password);
}

void proxy_mask_clear(struct proxy_mask *mask)
{
    string_list_clear(&mask->forms);
    *mask = (struct proxy_mask){0};
}

/* Those that end before `from` have been found already. */
static void hide_form(struct proxy_masking *masking, struct bytes form, size_t from)
{
    const char *text = masking->folded.data;
    const char *end = text + masking->folded.len;
    const char *at = text + from - MIN(from, form.len - 1);

    for (; (at = memmem(at, (size_t)(end - at), form.data, form.len)); at++)
        memset(masking->held.data + (at - text), '*', form.len);
}

static void release(struct proxy_masking *masking, size_t len, struct buffer *out)
{
    if (len == 0)
        return;
    buffer_append(out, (struct bytes){masking->held.data, len});
    buffer_drop(&masking->held, len);
    buffer_drop(&masking->folded, len);
}

void proxy_masking_feed(struct proxy_masking *masking, struct bytes input, struct buffer *out)
{
    const struct proxy_mask *mask = masking->mask;
    size_t from = masking->held.len;
    size_t len = from + input.len;
    size_t kept = 0;

    if (mask->forms.count == 0 || input.len == 0) {
        buffer_append(out, input);
        return;
    }
    buffer_append(&masking->held, input);
    buffer_append(&masking->folded, input);
    fold(masking->folded.data + from, input.len);
    for (size_t i = 0; i < mask->forms.count; i++)
        hide_form(masking, bytes_of(mask->forms.items[i]), from);
    while (kept < MIN(len, mask->reach) &&
           mask->is_inner[(unsigned char)masking->folded.data[len - kept - 1]])
        kept++;
    release(masking, len - kept, out);
}

void proxy_masking_end(struct proxy_masking *masking, struct buffer *out)
{
    release(masking, masking->held.len, out);
}

void proxy_masking_clear(struct proxy_masking *masking)
{
    buffer_clear(&masking->held);
    buffer_clear(&masking->folded);
}

void proxy_mask_apply(const struct proxy_mask *mask, struct bytes text, struct buffer *out)
{
    CLEANUP(proxy_masking_clear) struct proxy_masking masking = {.mask = mask};

    proxy_masking_feed(&masking, text, out);
    proxy_masking_end(&masking, out);
}
