#include "sessions/workspace/project/hunks.h"

#include "sessions/workspace/project/diff_program.h"

#define NO_NEWLINE "\\ No newline at end of file\n"

/* With its newline, if it has one. */
static struct bytes take_line(struct bytes *text)
{
    const char *end = text->len > 0 ? memchr(text->data, '\n', text->len) : NULL;
    struct bytes line = {text->data, end ? (size_t)(end - text->data) + 1 : text->len};

    *text = bytes_slice(*text, line.len, text->len);
    return line;
}

static bool take_word(struct bytes *text, const char *word)
{
    if (!bytes_starts_with(*text, word))
        return false;
    *text = bytes_slice(*text, strlen(word), text->len);
    return true;
}

static size_t take_number(struct bytes *text)
{
    size_t number = 0;

    for (; text->len > 0 && isdigit((unsigned char)text->data[0]); text->data++, text->len--)
        number = number * 10 + (size_t)(text->data[0] - '0');
    return number;
}

/* One of the two texts, while hunks are checked against it. */
struct side {
    struct bytes rest;
    size_t taken; /* lines */
    size_t start; /* the lines before the present hunk */
    size_t count; /* those that it has yet to show */
};

static bool take_range(struct bytes *header, const char *lead, struct side *side)
{
    if (!take_word(header, lead))
        return false;
    side->start = take_number(header);
    side->count = take_word(header, ",") ? take_number(header) : 1;
    side->start -= side->count > 0;
    return true;
}

static bool match(struct side *side, struct bytes line)
{
    side->taken++;
    return side->count-- > 0 && line.len > 0 && bytes_equal(take_line(&side->rest), line);
}

static bool check_hunk(struct bytes *hunks, struct side *old, struct side *new)
{
    if (!take_range(hunks, "@@ -", old) || !take_range(hunks, " +", new) ||
        !take_word(hunks, " @@\n"))
        return false;
    for (; old->taken < old->start && old->rest.len > 0; old->taken++, new->taken++) {
        if (!bytes_equal(take_line(&old->rest), take_line(&new->rest)))
            return false;
    }
    if (old->taken != old->start || new->taken != new->start)
        return false;
    while (old->count > 0 || new->count > 0) {
        struct bytes line = take_line(hunks);

        if (line.len < 2 || !line.data[0] || !strchr(" -+", line.data[0]) ||
            !bytes_ends_with(line, "\n"))
            return false;

        struct bytes text = bytes_slice(line, 1, line.len - take_word(hunks, NO_NEWLINE));
        if ((line.data[0] != '+' && !match(old, text)) ||
            (line.data[0] != '-' && !match(new, text)))
            return false;
    }
    return true;
}

bool hunks_check(struct bytes hunks, struct bytes old, struct bytes new)
{
    struct side old_side = {.rest = old};
    struct side new_side = {.rest = new};

    while (hunks.len > 0) {
        if (!check_hunk(&hunks, &old_side, &new_side))
            return false;
    }
    return bytes_equal(old_side.rest, new_side.rest);
}

static size_t count_lines(struct bytes text)
{
    size_t count = 0;

    while (take_line(&text).len > 0)
        count++;
    return count;
}

static void write_lines(const char *marker, struct bytes text, struct buffer *out)
{
    for (struct bytes line; (line = take_line(&text)).len > 0;) {
        buffer_add(out, marker);
        buffer_append(out, line);
        if (!bytes_ends_with(line, "\n"))
            buffer_add(out, "\n" NO_NEWLINE);
    }
}

void hunks_write(struct bytes old, struct bytes new, struct buffer *out)
{
    AUTO_BUFFER struct buffer output = {0};

    if (old.len > 0 && new.len > 0)
        diff_program_run(old, new, &output);

    struct bytes hunks = buffer_bytes(&output);

    take_line(&hunks);
    take_line(&hunks);
    if (hunks_check(hunks, old, new)) {
        buffer_append(out, hunks);
        return;
    }
    buffer_format(out, "@@ -%d,%zu +%d,%zu @@\n", old.len > 0, count_lines(old), new.len > 0,
                  count_lines(new));
    write_lines("-", old, out);
    write_lines("+", new, out);
}
