#include "protocol/nbformat/output.h"

#include "protocol/base/members.h"
#include "protocol/nbformat/bundle.h"
#include "protocol/nbformat/bundle_text.h"
#include "protocol/nbformat/terminal.h"

/* Any value as a string: text is joined, null is empty, and the rest become their JSON text. */
static void add_as_string(struct bytes value, struct buffer *out)
{
    if (bundle_is_text(value)) {
        bundle_add_joined(value, out);
    } else {
        json_raw_add_string(out, bytes_is(value, "null") ? BYTES("") : value);
    }
}

static void write_stream(struct bytes content, struct buffer *out)
{
    struct bytes found[2];

    members_pick(content, (const char *const[]){"name", "text"}, 2, found);
    if (!json_raw_is_string(found[0]) || json_raw_says(found[0], "stdout"))
        found[0] = BYTES("\"stdout\"");
    else if (json_raw_says(found[0], "stderr"))
        found[0] = BYTES("\"stderr\"");
    members_add(out, "name", found[0]);
    members_add_key(out, "text");
    add_as_string(found[1], out);
}

void output_set_references(struct bytes metadata, struct bytes references, struct buffer *out)
{
    struct bytes ours = json_raw_member(metadata, "cellblock");
    AUTO_BUFFER struct buffer changed = {0};

    if (references.len == 0 && json_raw_member(ours, "references").len == 0) {
        buffer_append(out, metadata);
        return;
    }
    members_replace(ours, "references", references, &changed);
    members_replace(metadata, "cellblock", buffer_bytes(&changed), out);
}

static void write_display(struct bytes content, struct buffer *out)
{
    struct bytes found[2];

    members_pick(content, (const char *const[]){"data", "metadata"}, 2, found);
    members_add_key(out, "data");
    bundle_write(found[0], out);
    if (!json_raw_is_object(found[1]) || members_nest_deeper(found[1], NBFORMAT_MAX_DEPTH))
        found[1] = BYTES("{}");
    members_add_key(out, "metadata");
    output_set_references(found[1], BYTES(""), out);
}

void output_add_count(struct bytes count, struct buffer *out)
{
    bool valid = count.len > 0;

    for (size_t i = 0; valid && i < count.len; i++)
        valid = count.data[i] >= '0' && count.data[i] <= '9';
    buffer_append(out, valid ? count : BYTES("null"));
}

static void write_result(struct bytes content, struct buffer *out)
{
    members_add_key(out, "execution_count");
    output_add_count(json_raw_member(content, "execution_count"), out);
    write_display(content, out);
}

static void write_error(struct bytes content, struct buffer *out)
{
    struct bytes found[3];

    members_pick(content, (const char *const[]){"ename", "evalue", "traceback"}, 3, found);
    members_add_key(out, "ename");
    add_as_string(found[0], out);
    members_add_key(out, "evalue");
    add_as_string(found[1], out);
    members_add(out, "traceback", BYTES("["));

    struct json_raw_cursor frames = {.container = found[2]};
    if (json_raw_is_string(found[2]))
        buffer_append(out, found[2]);
    while (json_raw_next(&frames)) {
        members_separate(out);
        add_as_string(frames.value, out);
    }
    buffer_add(out, "]");
}

bool output_write_one(struct bytes msg_type, struct bytes content, struct buffer *out)
{
    static const struct {
        const char *name;
        void (*write)(struct bytes content, struct buffer *out);
    } types[] = {
        {"stream", write_stream},
        {"display_data", write_display},
        {"execute_result", write_result},
        {"error", write_error},
    };

    for (size_t i = 0; i < ARRAY_LEN(types); i++) {
        if (!bytes_is(msg_type, types[i].name))
            continue;
        MEMBERS_OPEN(out, MEMBER_STRING("output_type", msg_type));
        types[i].write(content, out);
        buffer_add(out, "}");
        return true;
    }
    return false;
}

static bool mentions(struct bytes text, const struct buffer *part)
{
    return part->len > 0 && memmem(text.data, text.len, part->data, part->len);
}

/* Most kernels repeat the name or the message in the traceback, but some send none. */
static void describe_error(struct bytes output, struct buffer *text)
{
    struct json_raw_cursor frames = {.container = json_raw_member(output, "traceback")};
    AUTO_BUFFER struct buffer name = {0};
    AUTO_BUFFER struct buffer message = {0};

    while (json_raw_next(&frames)) {
        json_raw_decode(frames.value, text);
        buffer_add(text, "\n");
    }
    json_raw_decode(json_raw_member(output, "ename"), &name);
    json_raw_decode(json_raw_member(output, "evalue"), &message);
    if (mentions(buffer_bytes(text), &name) || mentions(buffer_bytes(text), &message))
        return;
    buffer_append(text, buffer_bytes(&name));
    buffer_add(text, name.len > 0 && message.len > 0 ? ": " : "");
    buffer_append(text, buffer_bytes(&message));
}

void output_render(struct bytes output, struct buffer *out)
{
    AUTO_BUFFER struct buffer text = {0};
    struct bytes found[2];

    members_pick(output, (const char *const[]){"data", "text"}, 2, found);
    if (found[0].len > 0)
        bundle_text_write(found[0], &text);
    else if (found[1].len > 0)
        json_raw_decode(found[1], &text);
    else
        describe_error(output, &text);
    terminal_render(buffer_bytes(&text), out);
}
