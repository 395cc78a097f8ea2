#include <assert.h>
#include <stdint.h>
#include <sys/param.h>

#include "gateway/fronts/mcp/line_range.h"
#include "protocol/base/utf8.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void number_lines(struct bytes file, int64_t first, int64_t last, struct buffer *out)
{
    for (int64_t number = 1; file.len > 0 && number <= last; number++) {
        const char *newline = memchr(file.data, '\n', file.len);
        struct bytes line = {file.data, newline ? (size_t)(newline - file.data) : file.len};

        file = bytes_slice(file, line.len + (newline != NULL), file.len);
        line.len -= newline && bytes_ends_with(line, "\r");
        if (number < first)
            continue;
        buffer_format(out, "%lld\t", (long long)number);
        buffer_append(out, number == 1 ? utf8_skip_mark(line) : line);
        buffer_add(out, "\n");
    }
}

/* Four bytes choose the range, the room and the size of the file's pieces. Whatever they are, the
 * lines that are shown are whole and rightly numbered, unless one is said to be cut. */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (size < 4 || memchr(data + 4, '\0', size - 4))
        return 0;

    struct bytes file = {(const char *)data + 4, size - 4};
    int64_t first = 1 + data[0] % 8;
    CLEANUP(line_range_clear)
    struct line_range range = {first, first + data[1] % 16, .max_bytes = 4U + data[2]};
    AUTO_BUFFER struct buffer expected = {0};
    struct answer answer = {0};
    size_t step = 1U + data[3] % 32;

    for (size_t at = 0;
         at < file.len && line_range_add(&range, bytes_slice(file, at, MIN(at + step, file.len)));
         at += step)
        continue;
    line_range_show(&range, (int64_t)file.len, &answer);
    buffer_clear(&answer.text);

    assert(range.text.len > 0 || !range.is_full);
    assert(range.text.len <= range.max_bytes + 4);
    if (range.cut_at > 0) {
        assert(range.ended == first && (size_t)range.cut_at < file.len);
        file.len = (size_t)range.cut_at;
    }
    number_lines(file, first, range.is_full ? range.ended : range.last, &expected);
    assert(bytes_equal(buffer_bytes(&range.text), buffer_bytes(&expected)));
    return 0;
}
