#include "gateway/fronts/common/execution_json.h"

#include "gateway/fronts/common/limit_advice.h"
#include <stdlib.h>

#include "protocol/base/alloc.h"
#include "protocol/base/clock.h"
#include "protocol/base/json_raw.h"
#include "protocol/base/members.h"
#include "protocol/nbformat/terminal.h"

/* Outputs of up to this size are read once, and give all four members in one part. */
#define MAX_WHOLE_BYTES (256 * KIB)

/* Each after the first is a member that is made from the outputs, in a pass of its own. */
enum pass {
    PASS_ROW,
    PASS_OUTPUTS,
    PASS_STDOUT,
    PASS_STDERR,
    PASS_TEXT,
    PASS_NONE,
};

static const char *const pass_names[] = {"", "outputs", "stdout", "stderr", "text"};

struct execution_json {
    struct store *store;
    int64_t key;
    struct execution_view view;
    enum pass pass;
    bool has_key; /* the present member's is written */
    struct output_cursor cursor;
    char *url;
    struct output_references references;
    struct output_list list;
    struct buffer verdict;
    bool is_death;
    bool is_within_line; /* of the text */
};

/* For what is stored as JSON. */
static struct member_spec stored(const char *key, struct bytes json, const char *fallback)
{
    return MEMBER_RAW(key, json.len > 0 ? json : bytes_of(fallback));
}

/* A cell that died, ran out of time, lacked input or was never run may have no output that says so.
 */
static void word_verdict(struct execution_json *json, const struct execution_row *row)
{
    enum execution_status status = row->status;
    struct bytes ename = json_raw_member(row->error, "ename");
    struct bytes evalue = json_raw_member(row->error, "evalue");
    AUTO_BUFFER struct buffer reason = {0};

    if (status < EXECUTION_TIMEOUT && !json_raw_says(ename, "InputRequired"))
        return;
    json->is_death = status == EXECUTION_DIED;
    json_raw_decode(evalue, &reason);
    buffer_format(&json->verdict, "[%s%s", execution_status_name(status),
                  evalue.len > 0 ? ": " : "");
    terminal_render(buffer_bytes(&reason), &json->verdict);
    buffer_add(&json->verdict, "]\n");
}

/* Continues the string that is open at the end of `out`. */
static void add_to_string(struct bytes text, struct buffer *out)
{
    AUTO_BUFFER struct buffer string = {0};

    json_raw_add_string(&string, text);
    buffer_append(out, json_raw_inside(buffer_bytes(&string)));
}

static void add_text(struct execution_json *json, const struct outputs *part, struct buffer *out)
{
    AUTO_BUFFER struct buffer text = {0};

    if (json->is_within_line && outputs_count(part) > 0) {
        buffer_add(out, "\\n");
        json->is_within_line = false;
    }
    outputs_text(part, &text);
    add_to_string(buffer_bytes(&text), out);
    if (text.len > 0)
        json->is_within_line = !bytes_ends_with(buffer_bytes(&text), "\n");
    if (json->is_death && strstr(buffer_bytes(&text).data, "KernelDied"))
        buffer_clear(&json->verdict);
    if (json->cursor.is_done && json->verdict.len > 0) {
        buffer_add(out, json->is_within_line ? "\\n" : "");
        add_to_string(buffer_bytes(&json->verdict), out);
    }
}

/* Continues the present member with the part that the cursor has just read. */
static void add_part(struct execution_json *json, const struct outputs *part, struct buffer *out)
{
    const char *quote = json->pass == PASS_OUTPUTS ? "" : "\"";
    AUTO_BUFFER struct buffer stream = {0};

    if (!json->has_key)
        members_begin(out, pass_names[json->pass], quote);
    if (json->pass == PASS_OUTPUTS) {
        output_list_add(&json->list, &json->cursor, part, out);
    } else if (json->pass == PASS_TEXT) {
        add_text(json, part, out);
    } else {
        outputs_stream(part, pass_names[json->pass], &stream);
        add_to_string(buffer_bytes(&stream), out);
    }
    json->has_key = !json->cursor.is_done;
    if (json->cursor.is_done) {
        buffer_add(out, quote);
        json->pass++;
    }
}

static void add_limit(struct buffer *out, const struct execution_row *row)
{
    struct bytes cause = json_raw_member(row->error, "evalue");
    AUTO_FREE char *how =
        row->status == EXECUTION_DIED ? limit_advice(FRONT_V1, cause, row->session_id) : NULL;

    if (!how)
        return;

    AUTO_FREE char *advice =
        alloc_format("%s %s", row->is_restored ? "The files are kept." : LIMIT_ADVICE_LOSSES, how);
    MEMBERS_ADD(out, MEMBER_OBJECT("limit", MEMBER_TEXT("name", death_limit_in(cause)),
                                   MEMBER_BOOL("at_ceiling", death_is_at_ceiling(cause)),
                                   MEMBER_TEXT("advice", advice)));
}

static void add_details(struct buffer *out, const struct execution_row *row)
{
    AUTO_FREE char *duration_ms = alloc_format("%.3f", (double)row->duration_us / 1000);

    MEMBERS_ADD(
        out, stored("error", row->error, "null"), stored("table", row->table, "null"),
        stored("files", row->files, "[]"), MEMBER_BOOL("files_truncated", row->files_truncated),
        MEMBER_TEXT("session_id", row->session_id), MEMBER_STRING("cell_id", row->cell_id),
        MEMBER_STRING("kernel", row->kernel), MEMBER_STRING("code", row->code),
        MEMBER_BOOL("truncated", row->truncated), MEMBER_BOOL("state_lost", row->state_lost),
        MEMBER_BOOL("restored", row->is_restored), MEMBER_RAW("duration_ms", bytes_of(duration_ms)),
        MEMBER_TEXT("created_at", clock_format(row->created_us).text));
    add_limit(out, row);
}

static void take_row(struct execution_json *json, const struct execution_row *row)
{
    json->cursor = row->outputs;
    json->url = alloc_format("%s/%s/executions/%s/outputs", json->view.sessions_url,
                             row->session_id, row->id);
    json->references = (struct output_references){json->view.inline_bytes, json->url};
    json->list.references = json->view.inline_bytes > 0 ? &json->references : NULL;
    json->pass = PASS_OUTPUTS;
    word_verdict(json, row);
}

/* Where the outputs take more than one part, all else goes before them, so that none of it has to
 * be held meanwhile. */
static bool begin(struct execution_json *json, struct outputs *part, struct buffer *out,
                  struct error *err)
{
    CLEANUP(execution_row_clear) struct execution_row row = {0};

    if (!history_read_row(json->store, json->key, &row, err))
        return false;
    take_row(json, &row);
    if (!output_cursor_read(json->store, &json->cursor, part, err))
        return false;
    MEMBERS_OPEN(out, MEMBER_TEXT("id", row.id),
                 MEMBER_TEXT("status", execution_status_name(row.status)),
                 row.count >= 0 ? MEMBER_INT("execution_count", row.count)
                                : MEMBER_LITERAL("execution_count", "null"));
    if (!json->cursor.is_done || outputs_bytes(part) > MAX_WHOLE_BYTES) {
        add_details(out, &row);
        add_part(json, part, out);
        return true;
    }
    while (json->pass != PASS_NONE)
        add_part(json, part, out);
    add_details(out, &row);
    return true;
}

static bool carry_on(struct execution_json *json, struct outputs *part, struct buffer *out,
                     struct error *err)
{
    struct output_cursor *cursor = &json->cursor;

    if (cursor->is_done) {
        *cursor = (struct output_cursor){cursor->session_key, json->key, cursor->last_number,
                                         .only_streams = json->pass != PASS_TEXT,
                                         .keeps_streams_together = json->pass == PASS_TEXT};
        if (!output_cursor_check(json->store, cursor, err))
            return false;
    }
    if (!output_cursor_read(json->store, cursor, part, err))
        return false;
    add_part(json, part, out);
    return true;
}

bool execution_json_next(struct execution_json *json, struct buffer *out, bool *is_done,
                         struct error *err)
{
    AUTO_OUTPUTS struct outputs *part = outputs_new();

    if (json->pass == PASS_ROW ? !begin(json, part, out, err) : !carry_on(json, part, out, err))
        return false;
    *is_done = json->pass == PASS_NONE;
    buffer_add(out, *is_done ? "}" : "");
    return true;
}

struct execution_json *execution_json_new(struct store *store, int64_t key,
                                          const struct execution_view *view)
{
    struct execution_json *json = alloc_zeroed(sizeof(*json));

    *json = (struct execution_json){.store = store, .key = key, .view = *view};
    return json;
}

void execution_json_free(struct execution_json *json)
{
    if (!json)
        return;
    buffer_clear(&json->verdict);
    free(json->url);
    free(json);
}

bool execution_json_whole(struct store *store, int64_t key, const struct execution_view *view,
                          struct buffer *out, struct error *err)
{
    struct execution_json *json = execution_json_new(store, key, view);
    bool is_done = false;

    while (!is_done && execution_json_next(json, out, &is_done, err)) {
    }
    execution_json_free(json);
    return is_done;
}

const char *execution_json_event(const struct output_event *event, struct buffer *out)
{
    bool is_update = bytes_is(event->type, "update_display_data");

    if (bytes_is(event->type, "clear_output")) {
        buffer_add(out, "{}");
        return "clear_output";
    }
    output_write_one(is_update ? BYTES("display_data") : event->type, event->content, out);

    struct bytes id = json_raw_member(json_raw_member(event->content, "transient"), "display_id");
    if (json_raw_is_string(id)) {
        out->len--; /* reopens the object */
        MEMBERS_CLOSE(out, MEMBER_OBJECT("transient", MEMBER_RAW("display_id", id)));
    }
    return is_update ? "update_display" : "output";
}
