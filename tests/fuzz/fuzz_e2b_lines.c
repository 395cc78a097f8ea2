/* Whatever a kernel says, its client must get lines of ASCII that are each a JSON object. */

#include <assert.h>
#include <stdint.h>

#include "gateway/fronts/e2b/code_lines.h"
#include "protocol/base/json_check.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const char *const types[] = {"stream", "display_data", "execute_result"};
    struct bytes content = {(const char *)data, size};
    struct execution_outcome outcome = {.status = EXECUTION_ERROR};
    AUTO_BUFFER struct buffer lines = {0};
    size_t start = 0;
    size_t count = 0;

    if (!json_check_object(content))
        return 0;
    for (size_t i = 0; i < ARRAY_LEN(types); i++)
        code_lines_add_output(&(struct output_event){1, bytes_of(types[i]), content}, 1, &lines);
    buffer_append(&outcome.error, content);
    code_lines_add_ending(&outcome, &lines);
    buffer_clear(&outcome.error);

    for (size_t at = 0; at < lines.len; at++) {
        if (lines.data[at] != '\n') {
            assert(lines.data[at] >= ' ' && (unsigned char)lines.data[at] < 0x80);
            continue;
        }
        assert(json_check_object(bytes_slice(buffer_bytes(&lines), start, at)));
        start = at + 1;
        count++;
    }
    assert(start == lines.len && count == ARRAY_LEN(types) + 3);
    return 0;
}
