/* Escaping every byte of a target's decoded parts must give a target with the same parts. */

#include <assert.h>
#include <stdint.h>

#include "gateway/http/target.h"
#include "protocol/base/buffer.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void add_escaped(struct buffer *out, const char *separator, const char *text)
{
    buffer_add(out, separator);
    for (; *text; text++)
        buffer_format(out, "%%%02x", (unsigned char)*text);
}

static void assert_same(const struct string_list *a, const struct string_list *b)
{
    assert(a->count == b->count);
    for (size_t i = 0; i < a->count; i++)
        assert(strcmp(a->items[i], b->items[i]) == 0);
}

static void check_round_trip(const struct http_target *target)
{
    AUTO_BUFFER struct buffer text = {0};
    struct http_target again = {0};
    struct error err;

    buffer_add(&text, "/");
    for (size_t i = 0; i < target->segments.count; i++)
        add_escaped(&text, "/", target->segments.items[i]);
    buffer_add(&text, "?");
    for (size_t i = 0; i < target->parameters.count; i++)
        add_escaped(&text, i % 2 ? "=" : "&", target->parameters.items[i]);

    bool parsed = http_target_parse(&again, buffer_bytes(&text), &err);

    assert(parsed);
    assert_same(&target->segments, &again.segments);
    assert_same(&target->parameters, &again.parameters);
    http_target_clear(&again);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct http_target target = {0};
    struct error err;

    if (http_target_parse(&target, (struct bytes){(const char *)data, size}, &err)) {
        assert(target.path[0] == '/' && !strchr(target.path, '?'));
        check_round_trip(&target);
    }
    http_target_clear(&target);
    return 0;
}
