#include "kernel-shim/proxy/credentials.h"

#include <strings.h>

#include "protocol/base/base64.h"

#define BASIC "Basic "

/* What placeholders may become in one head, all together. */
#define MAX_INSERTED_BYTES (64 * KIB)

struct insertion {
    struct proxy_credentials *credentials;
    size_t inserted_bytes;
};

static bool concerns(const struct proxy_credentials *credentials,
                     const struct egress_secret *secret)
{
    return egress_rules_allow(&secret->hosts, &credentials->target);
}

static bool may_send(const struct proxy_credentials *credentials,
                     const struct egress_secret *secret)
{
    return credentials->is_private ||
           egress_rules_allow(&secret->plain_hosts, &credentials->target);
}

static void note_sent(struct proxy_credentials *credentials, const struct egress_secret *secret)
{
    if (!string_list_has(&credentials->sent, secret->name))
        string_list_add(&credentials->sent, secret->name);
}

void proxy_credentials_mask(const struct proxy_credentials *credentials, struct proxy_mask *mask)
{
    for (size_t i = 0; i < credentials->secrets->count; i++) {
        const struct egress_secret *secret = &credentials->secrets->items[i];

        if (secret->is_masked && concerns(credentials, secret))
            (secret->header ? proxy_mask_add_header : proxy_mask_add)(mask, secret->value);
    }
}

/* The secret whose placeholder comes first in `text`, at `*found`, or NULL. */
static const struct egress_secret *find_first(const struct proxy_credentials *credentials,
                                              struct bytes text, const char **found)
{
    const struct egress_secret *first = NULL;

    for (size_t i = 0; i < credentials->secrets->count; i++) {
        const struct egress_secret *secret = &credentials->secrets->items[i];
        const char *at =
            secret->placeholder && concerns(credentials, secret)
                ? memmem(text.data, text.len, secret->placeholder, strlen(secret->placeholder))
                : NULL;

        if (at && (!first || at < *found)) {
            first = secret;
            *found = at;
        }
    }
    return first;
}

/* In one pass, so that no value is searched for placeholders in its turn. */
static bool replace(struct insertion *insertion, struct bytes text, struct buffer *out,
                    struct error *err)
{
    struct proxy_credentials *credentials = insertion->credentials;
    const struct egress_secret *secret;
    const char *found = NULL;

    while ((secret = find_first(credentials, text, &found))) {
        size_t before = (size_t)(found - text.data);

        if (!may_send(credentials, secret))
            return error_set(err, ERROR_FORBIDDEN,
                             "the secret %s goes only over https, unless its hosts have http://%s",
                             secret->name, credentials->target.host.text);
        insertion->inserted_bytes += strlen(secret->value);
        if (insertion->inserted_bytes > MAX_INSERTED_BYTES)
            return error_set(err, ERROR_TOO_LARGE, "its secrets come to over %zu bytes",
                             MAX_INSERTED_BYTES);
        buffer_append(out, bytes_slice(text, 0, before));
        buffer_add(out, secret->value);
        note_sent(credentials, secret);
        text = bytes_slice(text, before + strlen(secret->placeholder), text.len);
    }
    buffer_append(out, text);
    return true;
}

static bool replace_in_field(struct insertion *insertion, struct proxy_field *field,
                             struct error *err)
{
    struct bytes value = buffer_bytes(&field->value);
    AUTO_BUFFER struct buffer login = {0};
    AUTO_BUFFER struct buffer replaced = {0};
    size_t inserted_before = insertion->inserted_bytes;
    bool is_basic = strncasecmp(value.data, BASIC, strlen(BASIC)) == 0 &&
                    base64_decode(bytes_slice(value, strlen(BASIC), value.len), &login);

    if (!replace(insertion, is_basic ? buffer_bytes(&login) : value, &replaced, err))
        return false;
    if (insertion->inserted_bytes == inserted_before)
        return true;
    buffer_clear(&field->value);
    if (is_basic) {
        buffer_add(&field->value, BASIC);
        base64_encode(buffer_bytes(&replaced), &field->value);
    } else {
        buffer_append(&field->value, buffer_bytes(&replaced));
    }
    return true;
}

/* Where several secrets set one header, the last has it. */
static bool is_overruled(const struct proxy_credentials *credentials, size_t index)
{
    const struct egress_secret *all = credentials->secrets->items;

    for (size_t i = index + 1; i < credentials->secrets->count; i++) {
        if (all[i].header && strcasecmp(all[i].header, all[index].header) == 0 &&
            concerns(credentials, &all[i]) && may_send(credentials, &all[i]))
            return true;
    }
    return false;
}

bool proxy_credentials_insert(struct proxy_credentials *credentials, struct proxy_head *head,
                              struct buffer *added, struct error *err)
{
    struct insertion insertion = {credentials, 0};

    for (size_t i = 0; i < head->field_count; i++) {
        if (!replace_in_field(&insertion, &head->fields[i], err))
            return false;
    }
    for (size_t i = 0; i < credentials->secrets->count; i++) {
        const struct egress_secret *secret = &credentials->secrets->items[i];

        if (!secret->header || !concerns(credentials, secret) || !may_send(credentials, secret) ||
            is_overruled(credentials, i))
            continue;
        proxy_head_remove(head, secret->header);
        buffer_format(added, "%s: %s\r\n", secret->header, secret->value);
        note_sent(credentials, secret);
    }
    return true;
}
