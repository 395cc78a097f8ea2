#include "protocol/jupyter/compose.h"

#include <stdarg.h>
#include <stdio.h>

#include "protocol/base/alloc.h"
#include "protocol/base/clock.h"
#include "protocol/base/json_raw.h"
#include "protocol/base/members.h"
#include "protocol/base/uuid.h"

enum {
    MAX_TYPE_BYTES = 128
};

void author_follow(struct author *author, const struct message *message)
{
    struct bytes session = json_raw_inside(message_field(message, PART_HEADER, "session"));

    if (session.len >= sizeof(author->session))
        return;
    memcpy(author->session, session.data, session.len);
    author->session[session.len] = '\0';
}

struct message *compose_message(const struct author *author, enum channel channel, const char *type,
                                struct bytes parent, struct bytes content)
{
    AUTO_BUFFER struct buffer header = {0};
    struct error err;

    MEMBERS_OPEN(&header, MEMBER_TEXT("msg_id", uuid_new().text), MEMBER_TEXT("msg_type", type));

    /* The session is escaped already. */
    members_begin(&header, "session", "\"");
    buffer_add(&header, author->session[0] ? author->session : "cellblock");
    buffer_add(&header, "\"");
    MEMBERS_CLOSE(&header, MEMBER_TEXT("username", "cellblock"),
                  MEMBER_TEXT("date", clock_format(clock_wall_us()).text),
                  MEMBER_TEXT("version", "5.3"));

    struct bytes parts[] = {buffer_bytes(&header), parent, BYTES("{}"), content};
    return alloc_check(message_new(channel, parts, ARRAY_LEN(parts), &err));
}

struct message *compose_status(const struct author *author, struct bytes parent, const char *state)
{
    AUTO_BUFFER struct buffer content = {0};

    MEMBERS_WRITE(&content, MEMBER_TEXT("execution_state", state));
    return compose_message(author, CHANNEL_IOPUB, "status", parent, buffer_bytes(&content));
}

struct message *compose_stream(const struct author *author, struct bytes parent, const char *name,
                               struct bytes text)
{
    AUTO_BUFFER struct buffer content = {0};

    MEMBERS_WRITE(&content, MEMBER_TEXT("name", name), MEMBER_STRING("text", text));
    return compose_message(author, CHANNEL_IOPUB, "stream", parent, buffer_bytes(&content));
}

struct message *compose_notice(const struct author *author, struct bytes parent, const char *format,
                               ...)
{
    char text[8192];
    va_list args;

    va_start(args, format);
    vsnprintf(text, sizeof(text), format, args);
    va_end(args);

    AUTO_FREE char *line = alloc_format("[cellblock] %s\n", text);
    return compose_stream(author, parent, "stderr", bytes_of(line));
}

struct message *compose_mark(struct message *notice, const char *mark)
{
    AUTO_MESSAGE struct message *unmarked = notice;
    AUTO_BUFFER struct buffer metadata = {0};
    struct error err;

    MEMBERS_WRITE(&metadata, MEMBER_TEXT("cellblock", mark));
    return alloc_check(message_with_part(unmarked, PART_METADATA, buffer_bytes(&metadata), &err));
}

bool compose_has_mark(const struct message *message, const char *mark)
{
    return json_raw_says(message_field(message, PART_METADATA, "cellblock"), mark);
}

static void add_error_members(struct buffer *out, const char *ename, const char *evalue)
{
    AUTO_FREE char *line = alloc_format("%s: %s", ename, evalue);

    MEMBERS_ADD(out, MEMBER_TEXT("ename", ename), MEMBER_TEXT("evalue", evalue));
    members_begin(out, "traceback", "[");
    json_raw_add_string(out, bytes_of(line));
    buffer_add(out, "]");
}

static struct message *compose_error(const struct author *author, struct bytes parent,
                                     const char *ename, const char *evalue)
{
    AUTO_BUFFER struct buffer content = {0};

    buffer_add(&content, "{");
    add_error_members(&content, ename, evalue);
    buffer_add(&content, "}");
    return compose_message(author, CHANNEL_IOPUB, "error", parent, buffer_bytes(&content));
}

/* NULL if the request is of a kind that gets no reply. */
static struct message *compose_failed_reply(const struct author *author, enum channel channel,
                                            struct bytes parent, const char *ename,
                                            const char *evalue)
{
    struct bytes type = json_raw_inside(json_raw_member(parent, "msg_type"));

    if (!bytes_ends_with(type, "_request") || type.len > MAX_TYPE_BYTES ||
        memchr(type.data, '\\', type.len))
        return NULL;

    AUTO_FREE char *reply_type =
        alloc_format("%.*s_reply", (int)(type.len - strlen("_request")), type.data);
    AUTO_BUFFER struct buffer content = {0};

    MEMBERS_OPEN(&content, MEMBER_LITERAL("execution_count", "null"),
                 MEMBER_TEXT("status", ename ? "error" : "aborted"));
    if (ename)
        add_error_members(&content, ename, evalue);
    buffer_add(&content, "}");
    return compose_message(author, channel, reply_type, parent, buffer_bytes(&content));
}

void compose_failure(const struct author *author, enum channel channel, struct bytes request_header,
                     const char *ename, const char *evalue,
                     void (*deliver)(struct message *message, void *context), void *context)
{
    bool runs_code = json_raw_says(json_raw_member(request_header, "msg_type"), "execute_request");
    struct message *messages[] = {
        ename && runs_code ? compose_error(author, request_header, ename, evalue) : NULL,
        compose_failed_reply(author, channel, request_header, ename, evalue),
        compose_status(author, request_header, "idle"),
    };

    for (size_t i = 0; i < ARRAY_LEN(messages); i++) {
        if (messages[i])
            deliver(messages[i], context);
        message_release(messages[i]);
    }
}
