#include "protocol/nbformat/cell.h"

#include <ctype.h>

#include "protocol/base/members.h"
#include "protocol/base/uuid.h"
#include "protocol/nbformat/bundle.h"
#include "protocol/nbformat/metadata.h"

static const struct {
    const char *name;
    enum metadata_owner metadata;
} types[] = {
    [CELL_CODE] = {"code", METADATA_OF_CODE},
    [CELL_MARKDOWN] = {"markdown", METADATA_OF_MARKDOWN},
    [CELL_RAW] = {"raw", METADATA_OF_RAW},
};

void cell_clear(struct cell *cell)
{
    buffer_clear(&cell->source);
    buffer_clear(&cell->metadata);
    buffer_clear(&cell->attachments);
    buffer_clear(&cell->outputs);
    buffer_clear(&cell->execution_count);
    *cell = (struct cell){0};
}

const char *cell_type_name(enum cell_type type)
{
    return types[type].name;
}

void cell_make_id(char id[CELL_ID_SIZE])
{
    struct uuid uuid = uuid_new();

    memcpy(id, uuid.text, sizeof(uuid.text));
}

bool cell_id_is_valid(struct bytes id)
{
    if (id.len == 0 || id.len >= CELL_ID_SIZE)
        return false;
    for (size_t i = 0; i < id.len; i++) {
        if (!isalnum((unsigned char)id.data[i]) && id.data[i] != '-' && id.data[i] != '_')
            return false;
    }
    return true;
}

bool cell_id_read(struct bytes value, char id[CELL_ID_SIZE])
{
    AUTO_BUFFER struct buffer text = {0};

    json_raw_decode(value, &text);
    id[0] = '\0';
    if (!cell_id_is_valid(buffer_bytes(&text)))
        return false;
    memcpy(id, text.data, text.len + 1);
    return true;
}

static bool set_type(struct cell *cell, struct bytes name, struct error *err)
{
    for (size_t i = 0; i < ARRAY_LEN(types); i++) {
        if (json_raw_says(name, types[i].name)) {
            cell->type = (enum cell_type)i;
            return true;
        }
    }
    return error_set(err, ERROR_INVALID, "cell_type must be code, markdown or raw, not %.*s",
                     members_quote_len(name), name.data);
}

static bool set_source(struct cell *cell, struct bytes source, struct error *err)
{
    AUTO_BUFFER struct buffer joined = {0};

    if (!bundle_is_text(source))
        return error_set(err, ERROR_INVALID, "source must be a string or a list of strings");
    bundle_add_joined(source, &joined);
    buffer_clear(&cell->source);
    json_raw_decode(buffer_bytes(&joined), &cell->source);
    return true;
}

static bool is_attachment(struct bytes bundle)
{
    struct json_raw_cursor items = {.container = bundle};
    struct bundle_type type;

    while (json_raw_next(&items)) {
        if (!bundle_is_text(items.value) &&
            !(bundle_type_read(items.key, &type) && bundle_type_is_json(type.text)))
            return false;
    }
    return json_raw_is_object(bundle);
}

static bool set_attachments(struct cell *cell, struct bytes attachments, struct error *err)
{
    struct json_raw_cursor each = {.container = attachments};

    buffer_clear(&cell->attachments);
    if (bytes_is(attachments, "null"))
        return true;
    if (!json_raw_is_object(attachments))
        return error_set(err, ERROR_INVALID, "attachments must be an object");
    if (members_nest_deeper(attachments, NBFORMAT_MAX_DEPTH))
        return error_set(err, ERROR_INVALID, "attachments are nested more than %d levels deep",
                         NBFORMAT_MAX_DEPTH);
    while (json_raw_next(&each)) {
        if (!is_attachment(each.value))
            return error_set(err, ERROR_INVALID, "attachments: %.*s must map media types to text",
                             members_quote_len(each.key), each.key.data);
    }
    buffer_append(&cell->attachments, attachments);
    return true;
}

/* The old metadata is checked again too, since the rules depend on the cell's type. */
static bool set_metadata(struct cell *cell, struct bytes metadata, struct error *err)
{
    AUTO_BUFFER struct buffer old = cell->metadata;

    cell->metadata = (struct buffer){0};
    return metadata_clean(types[cell->type].metadata,
                          metadata.len > 0 ? metadata : buffer_bytes(&old), &cell->metadata, err);
}

static bool drop_what_the_type_forbids(struct cell *cell, struct error *err)
{
    struct json_raw_cursor attachments = {.container = buffer_bytes(&cell->attachments)};

    if (cell->type != CELL_CODE) {
        buffer_clear(&cell->outputs);
        buffer_clear(&cell->execution_count);
        return true;
    }
    if (json_raw_next(&attachments))
        return error_set(err, ERROR_INVALID, "a code cell cannot have attachments");
    buffer_clear(&cell->attachments);
    return true;
}

bool cell_edit(struct cell *cell, const struct cell_fields *fields, struct error *err)
{
    if (fields->cell_type.len > 0 && !set_type(cell, fields->cell_type, err))
        return false;
    if (fields->source.len > 0 && !set_source(cell, fields->source, err))
        return false;
    if (fields->attachments.len > 0 && !set_attachments(cell, fields->attachments, err))
        return false;
    return set_metadata(cell, fields->metadata, err) && drop_what_the_type_forbids(cell, err);
}

bool cell_is_runnable(const struct cell *cell)
{
    struct bytes source = buffer_bytes(&cell->source);

    return cell->type == CELL_CODE && strspn(source.data, " \t\r\n\f\v") < source.len;
}

static struct bytes or_else(const struct buffer *value, struct bytes fallback)
{
    return value->len > 0 ? buffer_bytes(value) : fallback;
}

/* In alphabetical order, as Jupyter saves them. */
void cell_add_members(const struct cell *cell, struct buffer *out)
{
    if (cell->attachments.len > 0)
        members_add(out, "attachments", buffer_bytes(&cell->attachments));
    members_add_key(out, "cell_type");
    json_raw_add_string(out, bytes_of(cell_type_name(cell->type)));
    if (cell->type == CELL_CODE)
        members_add(out, "execution_count", or_else(&cell->execution_count, BYTES("null")));
    members_add_key(out, "id");
    json_raw_add_string(out, bytes_of(cell->id));
    members_add(out, "metadata", or_else(&cell->metadata, BYTES("{}")));
    if (cell->type == CELL_CODE)
        members_add(out, "outputs", or_else(&cell->outputs, BYTES("[]")));
    members_add_key(out, "source");
    json_raw_add_string(out, buffer_bytes(&cell->source));
}
