/* The tools that read and edit a session's notebook. */

#include <inttypes.h>

#include "gateway/fronts/mcp/session_choice.h"
#include "gateway/fronts/mcp/tools.h"
#include "protocol/base/json_field.h"
#include "protocol/base/json_raw.h"
#include "protocol/nbformat/outputs.h"
#include "sessions/notebook/public.h"

/* A page ends early once its cells' outputs, shown or not, come to this much. */
#define MAX_PAGE_OUTPUT_BYTES (8 * MIB)

struct brevity {
    size_t source_bytes;
    size_t output_bytes;
};

static const struct brevity listed = {2000, 600};
static const struct brevity alone = {100000, ANSWER_MAX_TEXT_BYTES};

enum {
    PAGE_CELLS = 100
};

static void show_cell(struct answer *answer, const struct shown_cell *shown, struct brevity brevity)
{
    const struct cell *cell = &shown->cell;
    AUTO_OUTPUTS struct outputs *outputs = outputs_new();
    AUTO_BUFFER struct buffer text = {0};

    answer_note(answer, "Cell %s: %s, index %" PRId64, cell->id, cell_type_name(cell->type),
                shown->index);
    answer_add_ends(answer, buffer_bytes(&cell->source), brevity.source_bytes, NULL);
    outputs_add_list(outputs, buffer_bytes(&cell->outputs));
    outputs_text(outputs, &text);
    if (text.len == 0)
        return;
    if (shown->execution_id.text[0])
        answer_note(answer, "Output, id %s", shown->execution_id.text);
    else
        answer_note(answer, "Output");
    answer_add_ends(answer, buffer_bytes(&text), brevity.output_bytes, NULL);
}

static bool show_page(struct store *store, struct answer *answer, struct notebook_reader *reader,
                      struct error *err)
{
    char last[CELL_ID_SIZE] = "";
    size_t output_bytes = 0;
    bool has_more = true;

    while (answer->text.len < ANSWER_MAX_TEXT_BYTES && output_bytes < MAX_PAGE_OUTPUT_BYTES) {
        AUTO_SHOWN_CELL struct shown_cell shown = {0};

        if (!notebook_reader_next(reader, &shown, err) ||
            !shown_cell_read_outputs(store, &shown, err))
            return false;
        if (!shown.cell.id[0]) {
            has_more = notebook_reader_has_more(reader);
            break;
        }
        show_cell(answer, &shown, listed);
        output_bytes += shown.cell.outputs.len;
        memcpy(last, shown.cell.id, sizeof(last));
    }
    if (!last[0])
        answer_note(answer, "No cells");
    else if (has_more)
        answer_note(answer, "Read on with after %s", last);
    return true;
}

static bool show_cells(const struct mcp_call *call, int64_t session_key, struct error *err)
{
    struct answer *answer = &call->exchange->answer;
    AUTO_SHOWN_CELL struct shown_cell shown = {0};
    const char *id = NULL;
    const char *after = NULL;

    if (!tool_read_name(call, "cell_id", &id, err) || !tool_read_name(call, "after", &after, err))
        return false;
    if (id) {
        if (!notebook_read_cell(call->mcp->store, session_key, id, &shown, err) ||
            !shown_cell_read_outputs(call->mcp->store, &shown, err))
            return false;
        show_cell(answer, &shown, alone);
        return true;
    }

    struct notebook_reader *reader =
        notebook_reader_new(call->mcp->store, session_key, after, PAGE_CELLS, err);
    bool is_shown = reader && show_page(call->mcp->store, answer, reader, err);

    notebook_reader_free(reader);
    return is_shown;
}

static bool read_cells(const struct mcp_call *call, struct error *err)
{
    AUTO_FOUND struct found found = {0};

    if (!choice_find(call, &found, err) || !show_cells(call, found.record->key, err))
        return false;
    answer_send(call->exchange);
    return true;
}

const struct tool tool_read_cells = {
    "read_cells",
    "Read the notebook, shortened, or one whole cell.",
    TOOL_READS,
    (const struct argument[]){
        {"cell_id", "string", OPTIONAL, NULL},
        {"after", "string", OPTIONAL, "A cell's id"},
        {0},
    },
    read_cells,
};

static struct bytes raw_argument(const struct mcp_call *call, const char *key)
{
    struct bytes value = json_raw_member(call->params, key);

    return bytes_is(value, "null") ? BYTES("") : value;
}

static bool apply_edit(const struct mcp_call *call, int64_t session_key, struct error *err)
{
    struct store *store = call->mcp->store;
    struct buffer *text = &call->exchange->answer.text;
    struct cell_change change = {.fields = {.cell_type = raw_argument(call, "cell_type"),
                                            .source = raw_argument(call, "source")}};
    char made[CELL_ID_SIZE] = "";
    const char *id = NULL;
    bool deletes = false;
    int64_t index = -1;

    if (!tool_read_name(call, "cell_id", &id, err) ||
        !json_field_bool(call->arguments, "delete", &deletes, err) ||
        !json_field_integer(call->arguments, "index", 0, INT32_MAX, &index, err))
        return false;
    change.index = index >= 0 ? &index : NULL;
    if (!id && (deletes || change.fields.source.len == 0))
        return error_set(err, ERROR_INVALID, "give \"cell_id\", or a \"source\" for a new cell");
    if (deletes ? !cells_delete(store, session_key, id, err)
        : id    ? !cells_change(store, session_key, id, &change, err)
                : !cells_add(store, session_key, made, &change, err))
        return false;
    buffer_format(text, "%s cell %s.", deletes ? "Deleted" : id ? "Changed" : "Added", id ?: made);
    return true;
}

static bool edit_cell(const struct mcp_call *call, struct error *err)
{
    AUTO_FOUND struct found found = {0};

    if (!choice_find(call, &found, err) || !apply_edit(call, found.record->key, err))
        return false;
    answer_send(call->exchange);
    return true;
}

const struct tool tool_edit_cell = {
    "edit_cell",
    "Add, change, move or delete a notebook cell, without running it.",
    TOOL_CHANGES,
    (const struct argument[]){
        {"cell_id", "string", OPTIONAL, "Leave out to add one"},
        {"source", "string", OPTIONAL, NULL},
        {"cell_type", "string", OPTIONAL, "code, markdown or raw"},
        {"index", "integer", OPTIONAL, "Its place, from 0"},
        {"delete", "boolean", OPTIONAL, NULL},
        {0},
    },
    edit_cell,
};
