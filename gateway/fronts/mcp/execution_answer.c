#include "gateway/fronts/mcp/execution_answer.h"

#include "gateway/fronts/common/execution_json.h"
#include "gateway/fronts/common/limit_advice.h"
#include "gateway/fronts/mcp/pictures.h"
#include "gateway/fronts/mcp/resources.h"
#include "gateway/fronts/mcp/table_text.h"
#include "gateway/fronts/mcp/waiting.h"
#include "protocol/base/alloc.h"
#include "protocol/base/members.h"
#include "protocol/nbformat/bundle.h"
#include "protocol/nbformat/bundle_text.h"
#include "protocol/nbformat/terminal.h"
#include "sessions/executions/public.h"

enum {
    MAX_FILES_NOTE_BYTES = 1000,
    MAX_FILES_BYTES = 8000,
};

/* The members of an execution that an answer is made from. */
enum member {
    ID,
    STATUS,
    CELL_ID,
    TEXT,
    OUTPUTS,
    ERROR,
    TABLE,
    FILES,
    FILES_TRUNCATED,
    STATE_LOST,
    RESTORED,
    MEMBER_COUNT,
};

static const char *const member_keys[MEMBER_COUNT] = {
    "id",    "status", "cell_id",         "text",       "outputs", "error",
    "table", "files",  "files_truncated", "state_lost", "restored"};

/* IPython heads a traceback with a rule, and a line that pads the error's name to its width. */
static void tidy_traceback(struct buffer *text)
{
    static const char rule[] =
        "---------------------------------------------------------------------------\n";
    static const char heading[] = "Traceback (most recent call last)\n";
    struct bytes whole = buffer_bytes(text);
    const char *found = memmem(whole.data, whole.len, heading, strlen(heading));
    const char *newline = found ? memrchr(whole.data, '\n', (size_t)(found - whole.data)) : NULL;
    struct bytes before = bytes_slice(whole, 0, newline ? (size_t)(newline - whole.data) + 1 : 0);
    struct buffer tidy = {0};

    if (!found || !bytes_ends_with(before, rule))
        return;
    buffer_append(&tidy, bytes_slice(before, 0, before.len - strlen(rule)));
    buffer_append(&tidy, bytes_slice(whole, (size_t)(found - whole.data), whole.len));
    buffer_clear(text);
    *text = tidy;
}

/* The output that the table was made from, or none. A result that has only HTML to show, as a
 * pandas Styler has, was formatted by its author, and so is better read as that. */
static struct bytes find_tabulated(const struct bytes members[])
{
    struct json_raw_cursor columns = {.container = json_raw_member(members[TABLE], "columns")};
    AUTO_BUFFER struct buffer text = {0};
    struct bytes last = BYTES("");

    if (!json_raw_next(&columns))
        return last;
    for (struct json_raw_cursor each = {.container = members[OUTPUTS]}; json_raw_next(&each);) {
        if (json_raw_says(json_raw_member(each.value, "output_type"), "execute_result"))
            last = each.value;
    }
    return bundle_text_write_plain(json_raw_member(last, "data"), &text) ? last : BYTES("");
}

/* A table stands in for the last result, whose own text drops columns or draws boxes. */
static void render_with_table(const struct bytes members[], struct bytes tabulated,
                              struct buffer *text)
{
    AUTO_OUTPUTS struct outputs *before = outputs_new();
    AUTO_OUTPUTS struct outputs *after = outputs_new();

    for (struct json_raw_cursor each = {.container = members[OUTPUTS]}; json_raw_next(&each);) {
        if (each.value.data != tabulated.data) {
            outputs_add(each.value.data < tabulated.data ? before : after,
                        json_raw_inside(json_raw_member(each.value, "output_type")), each.value);
        }
    }
    outputs_text(before, text);
    buffer_end_line(text);
    table_write_text(members[TABLE], text);
    outputs_text(after, text);
}

static void render(const struct bytes members[], struct buffer *text)
{
    struct bytes tabulated = find_tabulated(members);

    if (tabulated.len > 0)
        render_with_table(members, tabulated, text);
    else
        json_raw_decode(members[TEXT], text);
    if (json_raw_is_object(members[ERROR]))
        tidy_traceback(text);
}

static void read_uncoloured(struct bytes error, const char *key, struct buffer *out)
{
    AUTO_BUFFER struct buffer coloured = {0};

    json_raw_decode(json_raw_member(error, key), &coloured);
    terminal_render(buffer_bytes(&coloured), out);
}

/* Such as a missing answer to input(), which the kernel reports as the end of a file. */
static void note_untold_error(struct answer *answer, struct bytes error, struct bytes text)
{
    AUTO_BUFFER struct buffer name = {0};
    AUTO_BUFFER struct buffer message = {0};

    read_uncoloured(error, "ename", &name);
    read_uncoloured(error, "evalue", &message);
    if (name.len > 0 && !memmem(text.data, text.len, name.data, name.len) &&
        !memmem(text.data, text.len, buffer_bytes(&message).data, message.len))
        answer_note(answer, "%s: %s", name.data, buffer_bytes(&message).data);
}

static void note_files(struct answer *answer, struct bytes files, bool is_truncated)
{
    struct json_raw_cursor each = {.container = files};
    AUTO_BUFFER struct buffer names = {0};
    size_t unnamed = 0;

    while (json_raw_next(&each)) {
        if (names.len + each.value.len > MAX_FILES_NOTE_BYTES) {
            unnamed++;
            continue;
        }
        buffer_add(&names, names.len > 0 ? ", " : "");
        json_raw_decode(each.value, &names);
    }
    answer->wrote_files |= names.len > 0 || unnamed > 0;
    if (unnamed > 0)
        buffer_format(&names, " and %zu more", unnamed);
    if (names.len > 0)
        answer_note(answer, "Files written: %s%s", names.data,
                    is_truncated ? ", and perhaps more" : "");
    else if (is_truncated)
        answer_note(answer, "It may have written files that could not be listed");
}

static void note_outcome(struct answer *answer, const struct execution_summary *summary,
                         const struct bytes members[], struct bytes text)
{
    if (summary->status == EXECUTION_QUEUED)
        answer_note(answer,
                    "Waiting for the kernel to start, or for an earlier cell. " STILL_RUNNING,
                    summary->id.text);
    else if (summary->status == EXECUTION_RUNNING)
        answer_note(answer, "Still running. " STILL_RUNNING, summary->id.text);
    else if (summary->status == EXECUTION_ERROR)
        note_untold_error(answer, members[ERROR], text);
    else if (summary->status == EXECUTION_INTERRUPTED)
        answer_note(answer, "Interrupted");
    else if (text.len == 0)
        answer_note(answer, "Done, with no output");
    if (bytes_is(members[RESTORED], "true"))
        answer_note(answer, "The variables are back as they were before this code; files are not");
    else if (bytes_is(members[STATE_LOST], "true"))
        answer_note(answer, "The kernel's variables are gone; the files are kept");

    AUTO_FREE char *advice =
        summary->status == EXECUTION_DIED
            ? limit_advice(FRONT_MCP, json_raw_member(members[ERROR], "evalue"), NULL)
            : NULL;
    if (advice)
        answer_note(answer, "%s", advice);
    note_files(answer, members[FILES], bytes_is(members[FILES_TRUNCATED], "true"));
}

static void describe(struct answer *answer, const struct bytes members[])
{
    struct buffer *out = &answer->structured;

    MEMBERS_OPEN(out, MEMBER_RAW("id", members[ID]), MEMBER_TEXT("session", answer->session.text),
                 MEMBER_RAW("status", members[STATUS]), MEMBER_RAW("cell_id", members[CELL_ID]));
    if (!bytes_is(members[FILES], "[]") && members[FILES].len <= MAX_FILES_BYTES)
        members_add(out, "files", members[FILES]);
    if (bytes_is(members[FILES_TRUNCATED], "true") || members[FILES].len > MAX_FILES_BYTES)
        members_add(out, "files_truncated", BYTES("true"));
    if (json_raw_is_object(members[TABLE])) {
        members_add_key(out, "table");
        table_write_json(members[TABLE], out);
    }
}

static void add_picture(struct exchange *exchange, const char *type, struct bytes item,
                        const char *id, size_t index)
{
    struct answer *answer = &exchange->answer;
    struct picture *picture = &answer->pictures[answer->picture_count++];
    const char *base_url = exchange->mcp->base_url;
    struct buffer whereabouts = {0};

    bundle_decode(type, item, &picture->bytes);
    picture->type = alloc_string(type);
    picture->original_bytes = picture->bytes.len;
    picture->uri = resources_uri(answer->session.text, id, index);
    buffer_format(&whereabouts, "the resource %s", picture->uri);
    if (base_url) {
        buffer_format(&whereabouts, " (or GET %s/v1/sessions/%s/executions/%s/outputs/%zu)",
                      base_url, answer->session.text, id, index);
    }
    picture->whereabouts = buffer_take(&whereabouts);
}

static void add_pictures(struct exchange *exchange, struct bytes outputs, const char *id)
{
    struct answer *answer = &exchange->answer;
    struct json_raw_cursor each = {.container = outputs};
    size_t count = 0;

    for (size_t index = 0; json_raw_next(&each); index++) {
        struct bytes bundle = json_raw_member(each.value, "data");

        for (const char *const *type = picture_types; *type; type++) {
            struct bytes item = json_raw_member(bundle, *type);

            if (item.len == 0)
                continue;
            if (++count <= ANSWER_MAX_PICTURES)
                add_picture(exchange, *type, item, id, index);
            break;
        }
    }
    if (count > ANSWER_MAX_PICTURES)
        answer_note(answer, "Only the first %d of %zu images are shown", ANSWER_MAX_PICTURES,
                    count);
}

bool execution_answer(struct exchange *exchange, int64_t key, int64_t offset, struct error *err)
{
    struct store *store = exchange->mcp->store;
    struct answer *answer = &exchange->answer;
    AUTO_BUFFER struct buffer execution = {0};
    AUTO_BUFFER struct buffer text = {0};
    struct bytes members[MEMBER_COUNT];
    struct execution_summary summary;

    if (!history_summarize(store, key, &summary, err) ||
        !execution_json_whole(store, key, &(struct execution_view){.sessions_url = ""}, &execution,
                              err))
        return false;
    members_pick(buffer_bytes(&execution), member_keys, MEMBER_COUNT, members);
    render(members, &text);
    answer_add_output(answer, buffer_bytes(&text), summary.id.text, offset);
    if (offset >= 0)
        return true;
    answer->is_error = summary.status > EXECUTION_OK;
    note_outcome(answer, &summary, members, buffer_bytes(&text));
    describe(answer, members);

    /* Until the end, each look would show the model the same images again. */
    if (execution_status_is_final(summary.status))
        add_pictures(exchange, members[OUTPUTS], summary.id.text);
    return true;
}
