#include "gateway/v1/command_model.h"

#include <signal.h>

#include "protocol/base/alloc.h"
#include "protocol/base/clock.h"
#include "protocol/base/json_field.h"
#include "protocol/base/json_raw.h"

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
        "{ss ss so? so? so? sb sI so so? sb ss}", "id", state->id.text, "status",
        command_status_name(state->status), "exit_code",
        state->status == COMMAND_EXITED ? json_integer(state->exit_code) : NULL, "signal",
        state->signal ? signal_name(state->signal) : NULL, "error",
        state->error ? json_lossy_string(state->error) : NULL, "truncated",
        transcript_is_truncated(command_transcript(command)), "duration_ms",
        (json_int_t)command_duration_ms(command), "argv", string_list_to_json(&state->argv), "pid",
        state->pid ? json_integer(state->pid) : NULL, "terminal", state->on_terminal, "created_at",
        clock_format(state->created_us).text);
    AUTO_FREE char *text = json_to_text(json);

    buffer_append(out, (struct bytes){text, strlen(text) - 1});
}

static void add_stream(struct buffer *out, const struct command *command, const char *name,
                       enum command_stream stream)
{
    AUTO_BUFFER struct buffer text = {0};

    transcript_result(command_transcript(command), stream, &text);
    buffer_format(out, ",\"%s\":", name);
    json_raw_add_string(out, buffer_bytes(&text));
}

void v1_command_model(struct buffer *out, const struct command *command)
{
    add_members(out, command);
    add_stream(out, command, "stdout", COMMAND_STDOUT);
    add_stream(out, command, "stderr", COMMAND_STDERR);
    buffer_add(out, "}");
}

void v1_command_summary(struct buffer *out, const struct command *command)
{
    add_members(out, command);
    buffer_add(out, "}");
}
