#include "protocol/nbformat/document.h"

#include "protocol/base/members.h"
#include "protocol/nbformat/ipynb.h"
#include "protocol/nbformat/layout.h"
#include "protocol/nbformat/syntax.h"

struct pass {
    struct buffer *out;
    struct bytes mark; /* for code cells; absent for none */
    bool has_untrusted;
};

typedef void value_writer(struct pass *pass, struct bytes value);

static void copy(struct pass *pass, struct bytes value)
{
    buffer_append(pass->out, value);
}

static void add_key(struct pass *pass, const struct json_raw_cursor *member)
{
    members_separate(pass->out);
    buffer_append(pass->out, member->key);
    buffer_add(pass->out, ":");
}

/* `choose` gives the writer for a key, or NULL to leave the member out. */
static void write_members(struct pass *pass, struct bytes object,
                          value_writer *(*choose)(struct bytes key))
{
    struct json_raw_cursor each = {.container = object};

    while (json_raw_is_object(object) && json_raw_next(&each)) {
        value_writer *write = choose(each.key);

        if (write) {
            add_key(pass, &each);
            write(pass, each.value);
        }
    }
}

/* Here and below, a value of the wrong type passes as it is. */
static void write_object(struct pass *pass, struct bytes value,
                         value_writer *(*choose)(struct bytes key))
{
    if (!json_raw_is_object(value)) {
        copy(pass, value);
        return;
    }
    buffer_add(pass->out, "{");
    write_members(pass, value, choose);
    buffer_add(pass->out, "}");
}

static void write_list(struct pass *pass, struct bytes value, value_writer *write)
{
    struct json_raw_cursor each = {.container = value};

    if (!json_raw_is_array(value)) {
        copy(pass, value);
        return;
    }
    buffer_add(pass->out, "[");
    while (json_raw_next(&each)) {
        members_separate(pass->out);
        write(pass, each.value);
    }
    buffer_add(pass->out, "]");
}

static void join_lines(struct pass *pass, struct bytes value)
{
    struct json_raw_cursor each = {.container = value};
    bool is_lines = json_raw_is_array(value);

    while (is_lines && json_raw_next(&each))
        is_lines = json_raw_is_string(each.value);
    if (!is_lines) {
        copy(pass, value);
        return;
    }
    buffer_add(pass->out, "\"");
    for (each = (struct json_raw_cursor){.container = value}; json_raw_next(&each);)
        buffer_append(pass->out, json_raw_inside(each.value));
    buffer_add(pass->out, "\"");
}

static value_writer *choose_in_bundle(struct bytes key)
{
    AUTO_BUFFER struct buffer decoded = {0};

    json_raw_decode(key, &decoded);

    struct bytes type = buffer_bytes(&decoded);
    bool is_json = bytes_is(type, "application/json") ||
                   (bytes_starts_with(type, "application/") && bytes_ends_with(type, "+json"));
    return is_json ? copy : join_lines;
}

static void write_bundle(struct pass *pass, struct bytes value)
{
    write_object(pass, value, choose_in_bundle);
}

static value_writer *choose_in_output(struct bytes key)
{
    return json_raw_says(key, "data")   ? write_bundle
           : json_raw_says(key, "text") ? join_lines
                                        : copy;
}

static void write_output(struct pass *pass, struct bytes value)
{
    write_object(pass, value, choose_in_output);
}

static void write_outputs(struct pass *pass, struct bytes value)
{
    write_list(pass, value, write_output);
}

static value_writer *choose_in_attachments(struct bytes key)
{
    return write_bundle;
}

static void write_attachments(struct pass *pass, struct bytes value)
{
    write_object(pass, value, choose_in_attachments);
}

static value_writer *choose_in_cell(struct bytes key)
{
    if (json_raw_says(key, "metadata"))
        return NULL; /* it comes last */
    if (json_raw_says(key, "source"))
        return join_lines;
    if (json_raw_says(key, "outputs"))
        return write_outputs;
    return json_raw_says(key, "attachments") ? write_attachments : copy;
}

static value_writer *choose_in_cell_metadata(struct bytes key)
{
    return json_raw_says(key, "trusted") ? NULL : copy;
}

/* Streams and errors are only ever shown as text. */
static bool has_rich_output(struct bytes outputs)
{
    struct json_raw_cursor each = {.container = outputs};

    while (json_raw_next(&each)) {
        struct bytes type = json_raw_member(each.value, "output_type");

        if (!json_raw_says(type, "stream") && !json_raw_says(type, "error"))
            return true;
    }
    return false;
}

/* A file's own "trusted" never gets through, since a kernel may have written it. */
static void write_cell(struct pass *pass, struct bytes cell)
{
    enum {
        TYPE,
        METADATA,
        OUTPUTS
    };
    static const char *const keys[] = {"cell_type", "metadata", "outputs"};
    struct bytes found[ARRAY_LEN(keys)];

    if (!json_raw_is_object(cell)) {
        copy(pass, cell);
        return;
    }
    members_pick(cell, keys, ARRAY_LEN(keys), found);
    if (!bytes_is(json_raw_member(found[METADATA], "trusted"), "true"))
        pass->has_untrusted |= has_rich_output(found[OUTPUTS]);
    buffer_add(pass->out, "{");
    write_members(pass, cell, choose_in_cell);
    members_begin(pass->out, "metadata", "{");
    write_members(pass, found[METADATA], choose_in_cell_metadata);
    if (pass->mark.len > 0 && json_raw_says(found[TYPE], "code"))
        members_add(pass->out, "trusted", pass->mark);
    buffer_add(pass->out, "}}");
}

static void write_cells(struct pass *pass, struct bytes value)
{
    write_list(pass, value, write_cell);
}

static value_writer *choose_in_metadata(struct bytes key)
{
    bool is_transient = json_raw_says(key, "orig_nbformat") ||
                        json_raw_says(key, "orig_nbformat_minor") ||
                        json_raw_says(key, "signature");

    return is_transient ? NULL : copy;
}

static void write_metadata(struct pass *pass, struct bytes value)
{
    write_object(pass, value, choose_in_metadata);
}

static value_writer *choose_in_notebook(struct bytes key)
{
    if (json_raw_says(key, "cells"))
        return write_cells;
    return json_raw_says(key, "metadata") ? write_metadata : copy;
}

static bool write_notebook(struct pass *pass, struct bytes notebook, struct error *err)
{
    if (!json_raw_is_object(notebook) || !json_raw_is_array(json_raw_member(notebook, "cells")))
        return error_set(err, ERROR_INVALID, "the notebook has no list of cells");
    write_object(pass, notebook, choose_in_notebook);
    return true;
}

bool document_from_file(struct bytes file, bool is_trusted, struct buffer *out, struct error *err)
{
    struct pass pass = {.out = out, .mark = is_trusted ? BYTES("true") : BYTES("false")};
    AUTO_BUFFER struct buffer mended = {0};
    AUTO_BUFFER struct buffer upgraded = {0};
    AUTO_IPYNB struct ipynb old = {0};
    struct bytes notebook;

    if (!syntax_find_object(file, &mended, &notebook, err))
        return false;

    struct bytes version = json_raw_member(notebook, "nbformat");
    if (version.len > 0 && !bytes_is(version, "4")) {
        if (!ipynb_read(notebook, &old, err))
            return false;
        ipynb_write(&old, &upgraded);
        notebook = buffer_bytes(&upgraded);
    }
    return write_notebook(&pass, notebook, err);
}

bool document_to_file(struct bytes notebook, struct buffer *out, bool *is_trusted,
                      struct error *err)
{
    AUTO_BUFFER struct buffer compact = {0};
    struct pass pass = {.out = &compact};

    if (!write_notebook(&pass, notebook, err))
        return false;
    *is_trusted = !pass.has_untrusted;
    layout_notebook(buffer_bytes(&compact), out);
    return true;
}

size_t document_room_bytes(struct bytes notebook)
{
    enum {
        LINE_BYTES = 32, /* for a line's indentation, or for sorting a member */
    };
    size_t lines = 0;

    for (size_t i = 0; i < notebook.len; i++) {
        char byte = notebook.data[i];

        lines += byte == ',' || byte == '[' || byte == '{' || byte == '\\';
    }
    return 2 * notebook.len + LINE_BYTES * lines;
}
