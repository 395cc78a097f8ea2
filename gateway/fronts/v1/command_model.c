#include "gateway/fronts/v1/command_model.h"

#include <signal.h>

#include "protocol/base/alloc.h"
#include "protocol/base/clock.h"
#include "protocol/base/json_field.h"
#include "protocol/base/json_raw.h"
#include "protocol/base/members.h"

static json_t *signal_name(int signal)
{
    const char *name = sigabbrev_np(signal);

    return name ? json_sprintf("SIG%s", name) : json_sprintf("SIG%d", signal);
}

bool v1_signal_read(const json_t *value, int *signal, struct error *err)
{
    const char *name = json_is_string(value) ? json_string_value(value) : "";

    if (strncasecmp(name, "SIG", 3) == 0)
        name += 3;
    for (*signal = 1; *signal < NSIG; (*signal)++) {
        const char *known = sigabbrev_np(*signal);

        if (json_integer_value(value) == *signal || (known && strcasecmp(name, known) == 0))
            return true;
    }
    return error_set(err, ERROR_INVALID,
                     "\"signal\" must be a name such as \"SIGTERM\", or a number from 1 to %d",
                     NSIG - 1);
}

/* Leaves the object open. */
static void add_members(struct buffer *out, const struct command *command)
{
    const struct command_state *state = command_state(command);
    AUTO_JSON json_t *json = json_pack(
        "{ss ss so? so? so? sI so so? sb ss}", "id", state->id.text, "status",
        command_status_name(state->status), "exit_code",
        state->status == COMMAND_EXITED ? json_integer(state->exit_code) : NULL, "signal",
        state->signal ? signal_name(state->signal) : NULL, "error",
        state->error ? json_lossy_string(state->error) : NULL, "duration_ms",
        (json_int_t)command_duration_ms(command), "argv", string_list_to_json(&state->argv), "pid",
        state->pid ? json_integer(state->pid) : NULL, "terminal", state->on_terminal, "created_at",
        clock_format(state->created_us).text);
    AUTO_FREE char *text = json_to_text(json);

    buffer_append(out, (struct bytes){text, strlen(text) - 1});
}

/* Only at the end is it known whether output was cut while it was being sent. */
static void close_object(struct buffer *out, const struct command *command)
{
    MEMBERS_CLOSE(out, MEMBER_BOOL("truncated", command_is_truncated(command)));
}

void v1_command_summary(struct buffer *out, const struct command *command)
{
    add_members(out, command);
    close_object(out, command);
}

bool v1_command_write(struct command_writer *writer, const struct command *command,
                      struct buffer *out)
{
    const struct transcript *transcript = command_transcript(command);
    AUTO_BUFFER struct buffer text = {0};
    AUTO_BUFFER struct buffer quoted = {0};

    if (!writer->has_begun) {
        writer->has_begun = true;
        for (enum command_stream i = 0; i < COMMAND_STREAM_COUNT; i++)
            writer->excerpts[i] = transcript_excerpt(transcript, i);
        add_members(out, command);
        members_begin(out, "stdout", "\"");
    } else if (transcript_read_excerpt(transcript, &writer->excerpts[writer->stream], &text)) {
        json_raw_add_string(&quoted, buffer_bytes(&text));
        buffer_append(out, json_raw_inside(buffer_bytes(&quoted)));
    } else if (writer->stream == COMMAND_STDOUT) {
        writer->stream = COMMAND_STDERR;
        buffer_add(out, "\"");
        members_begin(out, "stderr", "\"");
    } else {
        buffer_add(out, "\"");
        close_object(out, command);
        return false;
    }
    return true;
}
