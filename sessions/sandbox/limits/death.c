#include "sessions/sandbox/limits/death.h"

#include <ctype.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>

#include "protocol/base/buffer.h"
#include "protocol/base/utf8.h"

enum {
    QUOTED_OUTPUT_BYTES = 600
};

void death_set(struct death *death, const char *reason, const char *format, ...)
{
    va_list args;

    death->reason = reason;
    va_start(args, format);
    vsnprintf(death->text, sizeof(death->text), format, args);
    va_end(args);
    utf8_mask_invalid(death->text);
}

static bool mentions(struct bytes text, const char *words)
{
    return text.len > 0 && memmem(text.data, text.len, words, strlen(words));
}

const char *death_limit_in(struct bytes text)
{
    if (mentions(text, "threads (pids)"))
        return "pids";
    if (mentions(text, "MiB (memory_mb)"))
        return "memory_mb";
    return mentions(text, "MiB (disk_mb)") ? "disk_mb" : NULL;
}

bool death_is_at_ceiling(struct bytes text)
{
    return mentions(text, DEATH_AT_CEILING);
}

static struct bytes text_at(const json_t *outcome, const char *key)
{
    const char *text = json_string_value(json_object_get(outcome, key));

    return bytes_of(text ? text : "");
}

static void quote_output(struct buffer *out, struct bytes output)
{
    while (output.len > 0 && isspace((unsigned char)output.data[output.len - 1]))
        output.len--;
    if (output.len > QUOTED_OUTPUT_BYTES)
        output = bytes_slice(output, utf8_boundary(output, output.len - QUOTED_OUTPUT_BYTES),
                             output.len);
    if (output.len > 0) {
        buffer_add(out, "; its last output was: ");
        buffer_append(out, output);
    }
}

void death_read(struct death *death, const json_t *outcome, bool was_starting)
{
    struct bytes killed_for = text_at(outcome, "killed_for");
    int signal = (int)json_integer_value(json_object_get(outcome, "signal"));
    AUTO_BUFFER struct buffer output = {0};

    if (was_starting)
        quote_output(&output, text_at(outcome, "output"));

    if (json_object_get(outcome, "error")) {
        death_set(death, "start", "%s", text_at(outcome, "error").data);
    } else if (bytes_is(killed_for, "timeout")) {
        death_set(death, "timeout", "a cell passed its time limit and ignored the interrupt");
    } else if (bytes_is(killed_for, "bad_messages")) {
        death_set(death, "protocol", "it kept sending forged or malformed messages");
    } else if (signal == SIGSTKFLT) { /* from cellblock_seed/deadlock.py; Linux never sends it */
        death_set(death, "signal",
                  "a cell would have waited for ever for a library's threads, which a fork, a "
                  "roll-back or a restoration left behind (see not_carried)");
    } else if (signal != 0) {
        const char *name = sigabbrev_np(signal);

        death_set(death, "signal", "it was killed by signal %d (SIG%s)%s", signal,
                  name ? name : "RT", buffer_bytes(&output).data);
    } else {
        death_set(death, "exit", "it exited with code %d%s",
                  (int)json_integer_value(json_object_get(outcome, "code")),
                  buffer_bytes(&output).data);
    }
}
