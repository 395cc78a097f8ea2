#include "gateway/fronts/mcp/line_range.h"

#include <inttypes.h>
#include <sys/param.h>

#include "protocol/base/utf8.h"

static void end_line(struct line_range *range)
{
    struct bytes line = buffer_bytes(&range->line);

    if (range->ended == 0)
        line = utf8_skip_mark(line);
    line.len -= bytes_ends_with(line, "\r\n") ? 2 : bytes_ends_with(line, "\n");
    range->is_within_line = false;
    if (++range->ended < range->first)
        return;
    buffer_format(&range->text, "%" PRId64 "\t", range->ended);
    buffer_append(&range->text, line);
    buffer_add(&range->text, "\n");
    range->line.len = 0;
}

/* Only the first line is ever cut, since a later one can be asked for by itself. */
static void overflow(struct line_range *range, struct bytes part, size_t room)
{
    range->is_full = true;
    if (range->text.len > 0)
        return;
    buffer_append(&range->line, bytes_slice(part, 0, room));

    size_t unfinished = utf8_unfinished_len(buffer_bytes(&range->line));
    range->line.len -= unfinished;
    range->cut_at = range->offset + (int64_t)room - (int64_t)unfinished;
    end_line(range);
}

bool line_range_add(struct line_range *range, struct bytes piece)
{
    range->is_binary |= memchr(piece.data, '\0', piece.len) != NULL;
    while (piece.len > 0 && !range->is_binary && range->ended < range->last) {
        const char *newline = memchr(piece.data, '\n', piece.len);
        struct bytes part = {piece.data, newline ? (size_t)(newline - piece.data) + 1 : piece.len};
        size_t room = range->max_bytes - MIN(range->max_bytes, range->text.len + range->line.len);

        if (range->ended + 1 >= range->first) {
            if (part.len > room) {
                overflow(range, part, room);
                return false;
            }
            buffer_append(&range->line, part);
        }
        range->is_within_line = true;
        range->offset += (int64_t)part.len;
        piece = bytes_slice(piece, part.len, piece.len);
        if (newline)
            end_line(range);
    }
    return !range->is_binary && range->ended < range->last;
}

void line_range_show(struct line_range *range, int64_t file_bytes, struct answer *answer)
{
    if (range->is_within_line && !range->is_full)
        end_line(range);
    buffer_append(&answer->text, buffer_bytes(&range->text));
    if (!utf8_is_valid(buffer_bytes(&range->text)))
        answer_note(answer, "Bytes that are not UTF-8 are shown as " UTF8_REPLACEMENT);
    if (range->cut_at > 0)
        answer_note(answer, "That line goes on. Read on with offset %" PRId64, range->cut_at);
    else if (range->is_full || range->offset < file_bytes)
        answer_note(answer, "Read on with start_line %" PRId64, range->ended + 1);
    else
        answer_note(answer, "The file has %" PRId64 " line%s", range->ended,
                    range->ended == 1 ? "" : "s");
}

void line_range_clear(struct line_range *range)
{
    buffer_clear(&range->text);
    buffer_clear(&range->line);
}
