#include "gateway/fronts/mcp/command_answer.h"

#include "gateway/fronts/common/limit_advice.h"
#include "gateway/fronts/mcp/waiting.h"
#include "protocol/base/alloc.h"
#include "protocol/base/members.h"
#include "protocol/nbformat/terminal.h"

/* Both streams together, as a terminal would get them. */
static void read_output(const struct command *command, struct transcript_cursor *cursor,
                        struct buffer *out)
{
    struct piece piece = {0};

    while (transcript_read(command_transcript(command), cursor, READ_TEXT, &piece)) {
        if (piece.skipped > 0)
            transcript_mark_gap(out, piece.skipped, "\n");
        else
            buffer_append(out, buffer_bytes(&piece.bytes));
    }
    buffer_clear(&piece.bytes);
}

static void note_outcome(struct answer *answer, const struct command_state *state, bool is_silent)
{
    AUTO_FREE char *advice = limit_advice(FRONT_MCP, bytes_of(state->error ?: ""), NULL);

    if (state->status == COMMAND_RUNNING)
        answer_note(answer, "Still running. " STILL_RUNNING, state->id.text);
    else if (state->error)
        answer_note(answer, "%s: %s", command_status_name(state->status), state->error);
    else if (state->status != COMMAND_EXITED)
        answer_note(answer, "Killed by signal %d", state->signal);
    else if (state->exit_code != 0 || is_silent)
        answer_note(answer, "Exit code %d", state->exit_code);
    if (advice)
        answer_note(answer, "%s", advice);
}

void command_answer(struct answer *answer, const struct command *command, int64_t offset)
{
    const struct command_state *state = command_state(command);
    AUTO_BUFFER struct buffer output = {0};
    AUTO_BUFFER struct buffer shown = {0};

    read_output(command, &(struct transcript_cursor){0}, &output);
    terminal_render(buffer_bytes(&output), &shown);
    answer_add_output(answer, buffer_bytes(&shown), state->id.text, offset);
    note_outcome(answer, state, shown.len == 0);
    answer->is_error = state->status > COMMAND_EXITED || state->exit_code != 0;
    MEMBERS_OPEN(&answer->structured, MEMBER_TEXT("id", state->id.text),
                 MEMBER_TEXT("session", answer->session.text),
                 MEMBER_TEXT("status", command_status_name(state->status)));
    if (state->status == COMMAND_EXITED)
        MEMBERS_ADD(&answer->structured, MEMBER_INT("exit_code", state->exit_code));
}

void command_answer_news(const struct command *command, struct transcript_cursor *cursor,
                         struct buffer *news)
{
    AUTO_BUFFER struct buffer output = {0};

    read_output(command, cursor, &output);
    answer_last_line(buffer_bytes(&output), news);
}
