#include "protocol/nbformat/ipynb.h"

#include <inttypes.h>
#include <stdio.h>

#include "protocol/base/alloc.h"
#include "protocol/base/hash.h"
#include "protocol/base/members.h"
#include "protocol/nbformat/metadata.h"
#include "protocol/nbformat/output.h"
#include "protocol/nbformat/sql_cell.h"
#include "protocol/nbformat/syntax.h"
#include "protocol/nbformat/version3.h"

static bool is_missing(struct bytes value)
{
    return value.len == 0 || bytes_is(value, "null");
}

/* Streams are not merged here: the file stays as it was saved. */
static bool read_outputs(struct bytes list, struct buffer *out, struct error *err)
{
    struct json_raw_cursor each = {.container = list};

    if (!is_missing(list) && !json_raw_is_array(list))
        return error_set(err, ERROR_INVALID, "outputs must be a list");
    buffer_add(out, "[");
    for (size_t i = 0; json_raw_next(&each); i++) {
        struct bytes type = json_raw_member(each.value, "output_type");
        AUTO_BUFFER struct buffer name = {0};

        if (type.len == 0)
            return error_set(err, ERROR_INVALID, "outputs[%zu] has no output_type", i);
        json_raw_decode(type, &name);
        members_separate(out);
        if (!output_write_one(buffer_bytes(&name), each.value, out))
            return error_set(err, ERROR_INVALID, "outputs[%zu] has the unknown output_type %.*s", i,
                             members_quote_len(type), type.data);
    }
    buffer_add(out, "]");
    return true;
}

static bool read_cell(struct bytes object, struct cell *cell, struct error *err)
{
    enum {
        ID,
        TYPE,
        SOURCE,
        METADATA,
        ATTACHMENTS,
        OUTPUTS,
        COUNT
    };
    static const char *const keys[] = {
        "id", "cell_type", "source", "metadata", "attachments", "outputs", "execution_count",
    };
    struct bytes found[ARRAY_LEN(keys)];

    members_pick(object, keys, ARRAY_LEN(keys), found);
    cell_id_read(found[ID], cell->id);
    if (!json_raw_is_object(object))
        return error_set(err, ERROR_INVALID, "a cell must be an object");
    if (found[TYPE].len == 0)
        return error_set(err, ERROR_INVALID, "cell_type is missing");

    struct cell_fields fields = {found[TYPE], found[SOURCE], found[METADATA], found[ATTACHMENTS]};
    if (!cell_edit(cell, &fields, err))
        return false;
    if (found[SOURCE].len == 0)
        return error_set(err, ERROR_INVALID, "source is missing");
    if (cell->type != CELL_CODE)
        return true;
    output_add_count(found[COUNT], &cell->execution_count);
    return read_outputs(found[OUTPUTS], &cell->outputs, err);
}

static bool read_cells(struct bytes list, int64_t version, struct ipynb *notebook,
                       struct error *err)
{
    struct json_raw_cursor each = {.container = list};

    if (!json_raw_is_array(list))
        return error_set(err, ERROR_INVALID, "the notebook has no list of cells");
    while (json_raw_next(&each)) {
        AUTO_BUFFER struct buffer upgraded = {0};

        if (notebook->count == IPYNB_MAX_CELLS)
            return error_set(err, ERROR_TOO_LARGE, "the notebook has more than %d cells",
                             IPYNB_MAX_CELLS);
        if (version == 3 && json_raw_is_object(each.value))
            version3_upgrade_cell(each.value, &upgraded);

        struct cell *cell = ipynb_insert(notebook, notebook->count);
        if (read_cell(upgraded.len > 0 ? buffer_bytes(&upgraded) : each.value, cell, err))
            continue;
        if (cell->id[0])
            return error_wrap(err, "cells[%zu] (id %s)", notebook->count - 1, cell->id);
        return error_wrap(err, "cells[%zu]", notebook->count - 1);
    }
    return true;
}

static bool read_version3(struct bytes worksheets, struct bytes metadata, struct ipynb *notebook,
                          struct error *err)
{
    struct json_raw_cursor each = {.container = worksheets};
    AUTO_BUFFER struct buffer upgraded = {0};

    if (!json_raw_is_array(worksheets))
        return error_set(err, ERROR_INVALID, "nbformat is 3, but there is no list of worksheets");
    while (json_raw_next(&each)) {
        if (!read_cells(json_raw_member(each.value, "cells"), 3, notebook, err))
            return false;
    }
    version3_upgrade_metadata(metadata, &upgraded);
    return metadata_clean(METADATA_OF_NOTEBOOK, buffer_bytes(&upgraded), &notebook->metadata, err);
}

/* The minor version is not consulted: each one only adds to those before it. */
static bool read_object(struct bytes object, struct ipynb *notebook, struct error *err)
{
    enum {
        VERSION,
        METADATA,
        CELLS,
        WORKSHEETS
    };
    static const char *const keys[] = {"nbformat", "metadata", "cells", "worksheets"};
    struct bytes found[ARRAY_LEN(keys)];

    members_pick(object, keys, ARRAY_LEN(keys), found);
    if (bytes_is(found[VERSION], "3"))
        return read_version3(found[WORKSHEETS], found[METADATA], notebook, err);
    if (found[VERSION].len > 0 && !bytes_is(found[VERSION], "4"))
        return error_set(err, ERROR_INVALID, "nbformat must be the number 3 or 4, not %.*s",
                         members_quote_len(found[VERSION]), found[VERSION].data);
    return read_cells(found[CELLS], 4, notebook, err) &&
           metadata_clean(METADATA_OF_NOTEBOOK, found[METADATA], &notebook->metadata, err);
}

static bool claim(json_t *taken, const char *id)
{
    if (json_object_get(taken, id))
        return false;
    json_object_set_new_nocheck(taken, id, json_true());
    return true;
}

/* The first cell with an id keeps it. */
static void make_ids_unique(struct ipynb *notebook)
{
    json_auto_t *taken = alloc_check(json_object());
    uint64_t seed[2] = {0};

    for (size_t i = 0; i < notebook->count; i++) {
        if (!claim(taken, notebook->cells[i].id))
            notebook->cells[i].id[0] = '\0';
    }
    for (size_t i = 0; i < notebook->count; i++) {
        struct cell *cell = &notebook->cells[i];

        if (cell->id[0])
            continue;
        seed[0] = hash_bytes(buffer_bytes(&cell->source));
        do {
            seed[1]++;
            snprintf(cell->id, sizeof(cell->id), "%08" PRIx32,
                     (uint32_t)hash_bytes((struct bytes){(char *)seed, sizeof(seed)}));
        } while (!claim(taken, cell->id));
    }
}

bool ipynb_check_size(uint64_t file_bytes, struct error *err)
{
    return file_bytes <= IPYNB_MAX_BYTES ||
           error_set(err, ERROR_TOO_LARGE, "the notebook is larger than %zu MiB",
                     IPYNB_MAX_BYTES / MIB);
}

bool ipynb_read(struct bytes file, struct ipynb *notebook, struct error *err)
{
    AUTO_BUFFER struct buffer mended = {0};
    struct bytes object;

    if (!ipynb_check_size(file.len, err))
        return false;
    if (!syntax_find_object(file, &mended, &object, err) || !read_object(object, notebook, err)) {
        ipynb_clear(notebook);
        return false;
    }
    make_ids_unique(notebook);
    for (size_t i = 0; i < notebook->count; i++)
        sql_cell_import(&notebook->cells[i]);
    return true;
}
