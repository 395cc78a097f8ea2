#include "protocol/nbformat/terminal.h"

#include <stdlib.h>

#include "protocol/base/alloc.h"
#include "protocol/base/utf8.h"

enum {
    ESCAPE = 0x1b,
    MAX_PARAMETER = 9999,
    SPARE_BLANKS = 4096,
};

/* One character of UTF-8, padded with NULs. */
struct glyph {
    char bytes[4];
};

struct line {
    struct glyph *glyphs;
    size_t len;
    size_t capacity;
    bool overwritten;
};

struct place {
    size_t row;
    size_t column;
};

/* Rows count from the start of the text. Those from `top` to `bottom` are on the screen. */
struct screen {
    struct line lines[TERMINAL_ROWS];
    size_t top;
    size_t bottom;
    struct place cursor;
    struct place saved;
    size_t blanks_left; /* keeps a few bytes of cursor movement from making a vast text */
    struct buffer *out;
};

static const struct glyph blank = {" "};

static size_t smaller(size_t a, size_t b)
{
    return a < b ? a : b;
}

static struct line *line_at(struct screen *screen, size_t row)
{
    return &screen->lines[row % TERMINAL_ROWS];
}

static void line_append(struct line *line, struct glyph glyph)
{
    if (line->len == line->capacity) {
        line->capacity = 2 * line->capacity + 80;
        line->glyphs = alloc_resize(line->glyphs, line->capacity, sizeof(glyph));
    }
    line->glyphs[line->len++] = glyph;
}

/* Packs the characters in place, so the line is used up. */
static void line_flush(struct line *line, struct buffer *out)
{
    char *packed = (char *)line->glyphs;
    size_t len = 0;

    /* A progress bar rubs out its longer predecessor with spaces. */
    while (line->overwritten && line->len > 0 && line->glyphs[line->len - 1].bytes[0] == ' ')
        line->len--;
    for (size_t i = 0; i < line->len; i++) {
        struct glyph glyph = line->glyphs[i];

        for (size_t j = 0; j < sizeof(glyph.bytes) && glyph.bytes[j]; j++)
            packed[len++] = glyph.bytes[j];
    }
    if (len > 0)
        buffer_append(out, (struct bytes){packed, len});
    free(line->glyphs);
    *line = (struct line){0};
}

static void put(struct screen *screen, struct bytes character)
{
    struct line *line = line_at(screen, screen->cursor.row);
    struct glyph glyph = {0};

    memcpy(glyph.bytes, character.data, character.len);
    if (screen->cursor.column < line->len) {
        line->glyphs[screen->cursor.column++] = glyph;
        line->overwritten = true;
        return;
    }
    for (; line->len < screen->cursor.column && screen->blanks_left > 0; screen->blanks_left--)
        line_append(line, blank);
    line_append(line, glyph);
    screen->cursor.column = line->len;
}

static void new_line(struct screen *screen)
{
    screen->cursor = (struct place){screen->cursor.row + 1, 0};
    if (screen->cursor.row <= screen->bottom)
        return;
    if (++screen->bottom - screen->top == TERMINAL_ROWS) {
        line_flush(line_at(screen, screen->top++), screen->out);
        buffer_add(screen->out, "\n");
    }
}

static void move_to(struct screen *screen, size_t row, size_t column)
{
    screen->cursor.row = row < screen->top ? screen->top : smaller(row, screen->bottom);
    screen->cursor.column = column;
}

static void erase_in_line(struct screen *screen, size_t mode)
{
    struct line *line = line_at(screen, screen->cursor.row);
    size_t column = screen->cursor.column;

    if (mode == 0) {
        line->len = smaller(line->len, column);
    } else if (mode == 2 || column + 1 >= line->len) {
        line->len = 0;
    } else {
        for (size_t i = 0; i <= column && screen->blanks_left > 0; i++, screen->blanks_left--)
            line->glyphs[i] = blank;
    }
}

static void erase_in_screen(struct screen *screen, size_t mode)
{
    size_t row = screen->cursor.row;

    if (mode > 2)
        return;
    erase_in_line(screen, mode);
    for (size_t i = screen->top; i <= screen->bottom; i++) {
        if ((i < row && mode != 0) || (i > row && mode != 1))
            line_at(screen, i)->len = 0;
    }
    if (mode == 2)
        screen->cursor.row = screen->top;
    if (mode != 1)
        screen->bottom = screen->cursor.row;
}

static void obey(struct screen *screen, char command, const size_t parameters[2])
{
    size_t count = parameters[0] > 0 ? parameters[0] : 1;
    size_t row = screen->cursor.row;
    size_t column = screen->cursor.column;

    switch (command) {
    case 'A':
    case 'F':
        move_to(screen, row - smaller(row, count), command == 'A' ? column : 0);
        break;
    case 'B':
    case 'E':
        move_to(screen, row + count, command == 'B' ? column : 0);
        break;
    case 'C':
        move_to(screen, row, column + count);
        break;
    case 'D':
        move_to(screen, row, column - smaller(column, count));
        break;
    case 'G':
        move_to(screen, row, count - 1);
        break;
    case 'H':
    case 'f':
        move_to(screen, screen->top + count - 1, parameters[1] - smaller(parameters[1], 1));
        break;
    case 'J':
        erase_in_screen(screen, parameters[0]);
        break;
    case 'K':
        erase_in_line(screen, parameters[0]);
        break;
    case 's':
        screen->saved = screen->cursor;
        break;
    case 'u':
        move_to(screen, screen->saved.row, screen->saved.column);
        break;
    default:
        break;
    }
}

static bool is_between(struct bytes text, size_t at, char first, char last)
{
    return at < text.len && text.data[at] >= first && text.data[at] <= last;
}

/* Each of these three takes the sequence that starts `text`, and returns its length. */
static size_t take_control_sequence(struct screen *screen, struct bytes text)
{
    size_t parameters[2] = {0};
    size_t count = 0;
    bool standard = true;
    size_t at = 2;

    for (; is_between(text, at, ' ', '?'); at++) {
        if (text.data[at] == ';')
            count++;
        else if (!is_between(text, at, '0', '9'))
            standard = false;
        else if (count < ARRAY_LEN(parameters))
            parameters[count] =
                smaller(10 * parameters[count] + (size_t)(text.data[at] - '0'), MAX_PARAMETER);
    }
    if (!is_between(text, at, '@', '~'))
        return at;
    if (standard)
        obey(screen, text.data[at], parameters);
    return at + 1;
}

/* A window title or a link. One that is never closed hides no more than its own line. */
static size_t take_control_string(struct bytes text)
{
    size_t at = 2;

    while (at < text.len && text.data[at] != '\a' && text.data[at] != ESCAPE &&
           text.data[at] != '\n')
        at++;
    return at;
}

static size_t take_escape(struct screen *screen, struct bytes text)
{
    static const size_t none[2];
    size_t at = 1;

    if (!is_between(text, 1, ' ', '~'))
        return 1;
    if (text.data[1] == '[')
        return take_control_sequence(screen, text);
    if (strchr("]PX^_", text.data[1]))
        return take_control_string(text);
    if (text.data[1] == '7' || text.data[1] == '8')
        obey(screen, text.data[1] == '7' ? 's' : 'u', none);
    if (text.data[1] == 'M')
        obey(screen, 'A', none);
    while (is_between(text, at, ' ', '/'))
        at++;
    return at + is_between(text, at, '0', '~');
}

/* U+0080 to U+009F, which some terminals take as they take escape sequences. */
static bool is_eight_bit_control(struct bytes text)
{
    return text.data[0] == '\xc2' && text.len > 1 && (text.data[1] & 0xe0) == 0x80;
}

/* The length of the character that starts `text`, or 0 if it is not one to show. */
static size_t visible_len(struct bytes text)
{
    unsigned char byte = (unsigned char)text.data[0];

    if (byte < 0x80)
        return byte == '\t' || (byte >= ' ' && byte != 0x7f);
    return is_eight_bit_control(text) ? 0 : utf8_char_len(text);
}

static size_t take(struct screen *screen, struct bytes text)
{
    size_t len = visible_len(text);

    if (len > 0) {
        put(screen, bytes_slice(text, 0, len));
        return len;
    }
    if (text.data[0] == ESCAPE)
        return take_escape(screen, text);
    if (is_eight_bit_control(text))
        return text.data[1] == '\x9b' ? take_control_sequence(screen, text) : 2;
    if (text.data[0] == '\n')
        new_line(screen);
    else if (text.data[0] == '\r')
        screen->cursor.column = 0;
    else if (text.data[0] == '\b')
        screen->cursor.column -= screen->cursor.column > 0;
    else if ((unsigned char)text.data[0] >= 0x80)
        put(screen, BYTES(UTF8_REPLACEMENT));
    return 1;
}

static bool is_plain(struct bytes text)
{
    size_t len = 1;

    for (size_t at = 0; at < text.len && len > 0; at += len)
        len = text.data[at] == '\n' ? 1 : visible_len(bytes_slice(text, at, text.len));
    return len > 0;
}

void terminal_render(struct bytes text, struct buffer *out)
{
    if (is_plain(text)) {
        buffer_append(out, text);
        return;
    }

    struct screen screen = {.blanks_left = text.len + SPARE_BLANKS, .out = out};

    for (size_t at = 0; at < text.len;)
        at += take(&screen, bytes_slice(text, at, text.len));
    for (size_t row = screen.top; row <= screen.bottom; row++) {
        line_flush(line_at(&screen, row), out);
        buffer_add(out, row < screen.bottom ? "\n" : "");
    }
    for (size_t i = 0; i < TERMINAL_ROWS; i++)
        free(screen.lines[i].glyphs);
}
