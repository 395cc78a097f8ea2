#pragma once

#include "protocol/base/buffer.h"
#include "protocol/base/error.h"

enum {
    CELL_ID_SIZE = 65
};

/* Stored as numbers, so the order is fixed. */
enum cell_type {
    CELL_CODE,
    CELL_MARKDOWN,
    CELL_RAW,
};

/* Starts as {0}. All but `source` are valid raw JSON, or empty if the cell has none. */
struct cell {
    char id[CELL_ID_SIZE];
    enum cell_type type;
    struct buffer source; /* text */
    struct buffer metadata;
    struct buffer attachments;
    struct buffer outputs; /* as outputs_write makes them */
    struct buffer execution_count;
};

void cell_clear(struct cell *cell);
#define AUTO_CELL CLEANUP(cell_clear)

const char *cell_type_name(enum cell_type type);

void cell_make_id(char id[CELL_ID_SIZE]);
bool cell_id_is_valid(struct bytes id);

/* Fails, leaving `id` empty, unless `value` is a JSON string that holds a valid id. */
bool cell_id_read(struct bytes value, char id[CELL_ID_SIZE]);

/* Raw JSON values, as nbformat spells them. */
struct cell_fields {
    struct bytes cell_type;
    struct bytes source;
    struct bytes metadata;
    struct bytes attachments;
};

/* Sets the fields that are not absent; null empties metadata or attachments. A cell that is not
 * code loses its outputs. Fails with an ERROR_INVALID that names the field, and then the cell is
 * only fit to be cleared. */
bool cell_edit(struct cell *cell, const struct cell_fields *fields, struct error *err);

/* Whether it is code, with more than white space. */
bool cell_is_runnable(const struct cell *cell);

/* Continues the object that is open at the end of `out` with nbformat's members, compactly and
 * with each text as one string. */
void cell_add_members(const struct cell *cell, struct buffer *out);
