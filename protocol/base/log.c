#include "protocol/base/log.h"

#include <stdarg.h>
#include <stdio.h>

#include "protocol/base/buffer.h"
#include "protocol/base/clock.h"
#include "protocol/base/json_raw.h"
#include "protocol/base/members.h"
#include "protocol/base/utf8.h"

enum {
    MAX_TEXT_BYTES = 4096
};

static const char *const level_names[] = {"debug", "info", "warning", "error"};
static enum log_level threshold = LOG_LEVEL_INFO;
static bool writes_json;

bool log_level_parse(const char *name, enum log_level *level)
{
    for (size_t i = 0; i < ARRAY_LEN(level_names); i++) {
        if (strcmp(name, level_names[i]) == 0) {
            *level = (enum log_level)i;
            return true;
        }
    }
    return false;
}

void log_set_level(enum log_level level)
{
    threshold = level;
}

void log_set_json(bool is_on)
{
    writes_json = is_on;
}

static bool is_control(struct bytes character)
{
    const unsigned char *s = (const unsigned char *)character.data;

    return s[0] < 0x20 || s[0] == 0x7f || (s[0] == 0xc2 && s[1] < 0xa0);
}

static void add_escaped(struct buffer *line, struct bytes text)
{
    for (size_t at = 0; at < text.len;) {
        size_t len = utf8_char_len(bytes_slice(text, at, text.len));
        struct bytes character = bytes_slice(text, at, at + len);

        if (len > 0 && !is_control(character)) {
            buffer_append(line, character);
            at += len;
        } else if (text.data[at++] == '\n') {
            buffer_add(line, "\\n");
        } else {
            buffer_format(line, "\\x%02x", (unsigned char)text.data[at - 1]);
        }
    }
}

static void compose_text(struct buffer *line, enum log_level level, const char *session,
                         const char *text)
{
    buffer_format(line, "%s %s ", clock_format(clock_wall_us()).text, level_names[level]);
    if (session)
        buffer_format(line, "[%s] ", session);
    add_escaped(line, bytes_of(text));
    buffer_add(line, "\n");
}

static void compose_json(struct buffer *line, enum log_level level, const char *session,
                         const char *text)
{
    MEMBERS_OPEN(line, MEMBER_TEXT("time", clock_format(clock_wall_us()).text),
                 MEMBER_TEXT("level", level_names[level]));
    if (session)
        MEMBERS_ADD(line, MEMBER_TEXT("session", session));
    MEMBERS_CLOSE(line, MEMBER_TEXT("message", text));
    buffer_add(line, "\n");
}

void log_write(enum log_level level, const char *session, const char *format, ...)
{
    if (level < threshold)
        return;

    AUTO_BUFFER struct buffer line = {0};
    char text[MAX_TEXT_BYTES];
    va_list args;

    va_start(args, format);
    vsnprintf(text, sizeof(text), format, args);
    va_end(args);

    (writes_json ? compose_json : compose_text)(&line, level, session, text);
    fputs(line.data, stderr);
}
