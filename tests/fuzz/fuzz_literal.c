#include <assert.h>
#include <stdint.h>

#include "gateway/client/literal.h"
#include "protocol/base/json_check.h"
#include "protocol/base/json_raw.h"
#include "protocol/base/utf8.h"
#include "protocol/nbformat/layout.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void check(const char *language, const struct json_raw_cursor *member)
{
    AUTO_BUFFER struct buffer name = {0};
    AUTO_BUFFER struct buffer line = {0};
    struct error err;
    size_t break_len;

    json_raw_decode(member->key, &name);
    if (!literal_assign(literal_dialect(language, &err), buffer_bytes(&name), member->value, &line,
                        &err))
        return;
    assert(utf8_is_valid(buffer_bytes(&line)) && strlen(line.data) == line.len);
    assert(layout_line_len(buffer_bytes(&line), &break_len) == line.len - 1);
}

/* The input is a file of parameters. Each becomes exactly one line, or is refused. */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const char *const languages[] = {"python", "r", "typescript", "bash"};
    struct json_raw_cursor member = {.container = {(const char *)data, size}};

    if (!json_check_object(member.container))
        return 0;
    while (json_raw_next(&member)) {
        for (size_t i = 0; i < ARRAY_LEN(languages); i++)
            check(languages[i], &member);
    }
    return 0;
}
