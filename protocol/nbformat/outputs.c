#include "protocol/nbformat/outputs.h"

#include <ctype.h>
#include <stdlib.h>

#include "protocol/base/alloc.h"
#include "protocol/base/members.h"
#include "protocol/nbformat/bundle.h"
#include "protocol/nbformat/terminal.h"

struct entry {
    struct buffer json;
    size_t text_at; /* for a stream, the offset of its text's opening quote; otherwise 0 */
};

struct outputs {
    struct entry *entries;
    size_t count;
    size_t capacity;
    size_t first_index;
    struct bundle_type item_type;
};

struct outputs *outputs_new(void)
{
    return alloc_zeroed(sizeof(struct outputs));
}

void outputs_free(struct outputs *outputs)
{
    if (!outputs)
        return;
    for (size_t i = 0; i < outputs->count; i++)
        buffer_clear(&outputs->entries[i].json);
    free(outputs->entries);
    free(outputs);
}

void outputs_release(struct outputs **outputs)
{
    outputs_free(TAKE(*outputs));
}

size_t outputs_count(const struct outputs *outputs)
{
    return outputs->count;
}

size_t outputs_bytes(const struct outputs *outputs)
{
    size_t bytes = 0;

    for (size_t i = 0; i < outputs->count; i++)
        bytes += outputs->entries[i].json.len;
    return bytes;
}

void outputs_start_at(struct outputs *outputs, size_t index)
{
    outputs->first_index = index;
}

/* All of a stream that comes before its text, which includes its name. */
static struct bytes stream_head(const struct entry *entry)
{
    return bytes_slice(buffer_bytes(&entry->json), 0, entry->text_at);
}

static struct bytes stream_text(const struct entry *entry)
{
    return bytes_slice(buffer_bytes(&entry->json), entry->text_at, entry->json.len - strlen("}"));
}

static bool merge(struct entry *last, const struct entry *next)
{
    if (next->text_at == 0 || !bytes_equal(stream_head(last), stream_head(next)))
        return false;
    last->json.len -= strlen("\"}");
    buffer_append(&last->json, json_raw_inside(stream_text(next)));
    buffer_add(&last->json, "\"}");
    return true;
}

void outputs_add(struct outputs *outputs, struct bytes msg_type, struct bytes content)
{
    struct entry entry = {0};

    if (!output_write_one(msg_type, content, &entry.json))
        return;
    if (bytes_is(msg_type, "stream")) {
        struct bytes text = json_raw_member(buffer_bytes(&entry.json), "text");

        entry.text_at = (size_t)(text.data - entry.json.data);
    }
    if (outputs->count > 0 && merge(&outputs->entries[outputs->count - 1], &entry)) {
        buffer_clear(&entry.json);
        return;
    }
    if (outputs->count == outputs->capacity) {
        outputs->capacity = 2 * outputs->capacity + 4;
        outputs->entries = alloc_resize(outputs->entries, outputs->capacity, sizeof(entry));
    }
    outputs->entries[outputs->count++] = entry;
}

void outputs_add_list(struct outputs *outputs, struct bytes list)
{
    struct json_raw_cursor each = {.container = list};

    while (json_raw_next(&each)) {
        outputs_add(outputs, json_raw_inside(json_raw_member(each.value, "output_type")),
                    each.value);
    }
}

static void add_reference(const struct json_raw_cursor *item, const char *url_prefix, size_t index,
                          struct buffer *out)
{
    AUTO_BUFFER struct buffer url = {0};
    AUTO_BUFFER struct buffer decoded = {0};
    struct bundle_type type = {0};

    bundle_type_read(item->key, &type);
    bundle_decode(type.text, item->value, &decoded);
    buffer_format(&url, "%s/%zu?type=", url_prefix, index);
    for (const char *c = type.text; *c; c++) {
        if (isalnum((unsigned char)*c) || strchr("/.-_", *c))
            buffer_append(&url, (struct bytes){c, 1});
        else
            buffer_format(&url, "%%%02X", (unsigned)*c);
    }
    members_separate(out);
    buffer_append(out, item->key);
    buffer_add(out, ":");
    MEMBERS_WRITE(out, MEMBER_STRING("url", buffer_bytes(&url)), MEMBER_INT("bytes", decoded.len));
}

/* Sorts a bundle's items into those that stay, in `out`, and those that are `referred` to. */
static void split_bundle(struct bytes bundle, const struct output_references *references,
                         size_t index, struct buffer *out, struct buffer *referred)
{
    struct json_raw_cursor items = {.container = bundle};

    buffer_add(out, "{");
    while (json_raw_next(&items)) {
        if (items.value.len <= references->inline_bytes) {
            members_copy(out, &items);
            continue;
        }
        buffer_add(referred, referred->len == 0 ? "{" : "");
        add_reference(&items, references->url_prefix, index, referred);
    }
    buffer_add(out, "}");
    buffer_add(referred, referred->len > 0 ? "}" : "");
}

/* Relies on `data` coming before `metadata`. */
static void write_referring(struct bytes output, const struct output_references *references,
                            size_t index, struct buffer *out)
{
    struct json_raw_cursor members = {.container = output};
    AUTO_BUFFER struct buffer referred = {0};

    buffer_add(out, "{");
    while (json_raw_next(&members)) {
        if (json_raw_says(members.key, "data")) {
            members_add_key(out, "data");
            split_bundle(members.value, references, index, out, &referred);
        } else if (json_raw_says(members.key, "metadata")) {
            members_add_key(out, "metadata");
            output_set_references(members.value, buffer_bytes(&referred), out);
        } else {
            members_copy(out, &members);
        }
    }
    buffer_add(out, "}");
}

void outputs_write(const struct outputs *outputs, struct buffer *out,
                   const struct output_references *references)
{
    buffer_add(out, "[");
    for (size_t i = 0; i < outputs->count; i++) {
        const struct entry *entry = &outputs->entries[i];

        members_separate(out);
        if (references && entry->text_at == 0 && entry->json.len > references->inline_bytes)
            write_referring(buffer_bytes(&entry->json), references, outputs->first_index + i, out);
        else
            buffer_append(out, buffer_bytes(&entry->json));
    }
    buffer_add(out, "]");
}

void outputs_stream(const struct outputs *outputs, const char *name, struct buffer *out)
{
    for (size_t i = 0; i < outputs->count; i++) {
        const struct entry *entry = &outputs->entries[i];

        if (entry->text_at > 0 &&
            json_raw_says(json_raw_member(buffer_bytes(&entry->json), "name"), name))
            json_raw_decode(stream_text(entry), out);
    }
}

/* Renders the streams that follow one another from `first`, and returns the index after them. */
static size_t render_streams(const struct outputs *outputs, size_t first, struct buffer *out)
{
    AUTO_BUFFER struct buffer text = {0};
    size_t i = first;

    for (; i < outputs->count && outputs->entries[i].text_at > 0; i++)
        json_raw_decode(stream_text(&outputs->entries[i]), &text);
    terminal_render(buffer_bytes(&text), out);
    return i;
}

void outputs_text(const struct outputs *outputs, struct buffer *out)
{
    size_t start = out->len;

    for (size_t i = 0; i < outputs->count;) {
        if (out->len > start && !bytes_ends_with(buffer_bytes(out), "\n"))
            buffer_add(out, "\n");
        if (outputs->entries[i].text_at > 0)
            i = render_streams(outputs, i, out);
        else
            output_render(buffer_bytes(&outputs->entries[i++].json), out);
    }
}

static struct bytes choose_item(struct bytes bundle, const char *wanted, struct bundle_type *chosen)
{
    struct json_raw_cursor items = {.container = bundle};
    struct bytes best = BYTES("");
    struct bundle_type type;

    while (json_raw_next(&items) && bundle_type_read(items.key, &type)) {
        bool first_image = !wanted && bytes_starts_with(bytes_of(type.text), "image/");

        if (wanted ? strcmp(type.text, wanted) == 0 : first_image || items.value.len > best.len) {
            best = items.value;
            *chosen = type;
        }
        if (first_image)
            break;
    }
    return best;
}

bool outputs_item(struct outputs *outputs, size_t index, const char *wanted, struct buffer *bytes,
                  const char **mime, struct error *err)
{
    if (index - outputs->first_index >= outputs->count)
        return error_set(err, ERROR_NOT_FOUND, "there is no output %zu: the count is %zu", index,
                         outputs->first_index + outputs->count);

    const struct entry *entry = &outputs->entries[index - outputs->first_index];
    struct bytes bundle = json_raw_member(buffer_bytes(&entry->json), "data");
    struct bytes item = choose_item(bundle, wanted, &outputs->item_type);

    *mime = "text/plain";
    if (item.len > 0) {
        if (bundle_decode(outputs->item_type.text, item, bytes))
            *mime = outputs->item_type.text;
    } else if (bundle.len > 0 || (wanted && strcmp(wanted, *mime) != 0)) {
        return error_set(err, ERROR_NOT_FOUND, "output %zu has no item of %s%s", index,
                         wanted ? "type " : "any type", wanted ? wanted : "");
    } else if (entry->text_at > 0) {
        json_raw_decode(stream_text(entry), bytes);
    } else {
        output_render(buffer_bytes(&entry->json), bytes);
    }
    return true;
}
