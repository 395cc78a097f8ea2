#include "kernel-shim/shim/console.h"

#include <stdlib.h>
#include <string.h>

#include "kernel-shim/shim/output_reader.h"
#include "kernel-shim/shim/tail.h"
#include "protocol/base/alloc.h"
#include "protocol/base/json_raw.h"
#include "protocol/base/utf8.h"

enum {
    STREAM_COUNT = 2,
    LAST_OUTPUT_BYTES = 2000,
};

struct console {
    struct event_base *loop;
    void (*on_text)(const char *stream, struct bytes text, void *context);
    void *context;
    struct unsent *unsent;
    struct output_reader readers[STREAM_COUNT];
    struct buffer unfinished[STREAM_COUNT]; /* between reads, the start of a character */
    struct tail last_output;
    bool shown;
};

static void pass_on(struct console *console, unsigned stream, size_t len)
{
    struct buffer *text = &console->unfinished[stream];

    if (len == 0)
        return;
    console->on_text(stream ? "stderr" : "stdout", (struct bytes){text->data, len},
                     console->context);
    buffer_drop(text, len);
}

static void on_bytes(struct output_reader *reader, struct bytes bytes)
{
    struct console *console = reader->context;
    struct buffer *text = &console->unfinished[reader->stream];

    if (!console->shown && reader->stream == 0 && unsent_take_copies(console->unsent, bytes))
        return;
    tail_add(&console->last_output, bytes);
    if (!console->shown)
        return;
    buffer_append(text, bytes);
    pass_on(console, reader->stream, text->len - utf8_unfinished_len(buffer_bytes(text)));
}

struct console *console_new(struct event_base *loop, struct unsent *unsent,
                            void (*on_text)(const char *stream, struct bytes text, void *context),
                            void *context)
{
    struct console *console = alloc_zeroed(sizeof(*console));

    console->loop = loop;
    console->unsent = unsent;
    console->on_text = on_text;
    console->context = context;
    console->last_output.limit = LAST_OUTPUT_BYTES;
    for (unsigned i = 0; i < STREAM_COUNT; i++)
        console->readers[i] =
            (struct output_reader){.on_bytes = on_bytes, .context = console, .stream = i};
    return console;
}

void console_free(struct console *console)
{
    if (!console)
        return;
    for (unsigned i = 0; i < STREAM_COUNT; i++) {
        output_reader_close(&console->readers[i]);
        buffer_clear(&console->unfinished[i]);
    }
    buffer_clear(&console->last_output.kept);
    free(console);
}

bool console_connect(struct console *console, struct rights *child_fds, struct error *err)
{
    return output_reader_open_pipe(&console->readers[0], console->loop, child_fds, err) &&
           output_reader_open_pipe(&console->readers[1], console->loop, child_fds, err);
}

/* ipykernel puts its own pipes on descriptors 1 and 2, publishes what arrives, and copies it to
 * ours along with its log. So does every kernel built on it, under any name. What they have in
 * common is jupyter_client's message ids: SESSION_PID_COUNT. */
static bool is_built_on_ipykernel(const struct message *info)
{
    struct bytes session = json_raw_inside(message_field(info, PART_HEADER, "session"));
    struct bytes id = json_raw_inside(message_field(info, PART_HEADER, "msg_id"));

    return id.len > session.len && bytes_equal(bytes_slice(id, 0, session.len), session) &&
           id.data[session.len] == '_';
}

void console_meet_kernel(struct console *console, const struct message *info)
{
    console_drain(console);
    console->shown = !is_built_on_ipykernel(info);
}

void console_end_cell(struct console *console)
{
    if (!console->shown)
        return;
    console_drain(console);
    for (unsigned i = 0; i < STREAM_COUNT; i++)
        pass_on(console, i, console->unfinished[i].len);
}

void console_set_paused(struct console *console, bool paused)
{
    for (unsigned i = 0; i < STREAM_COUNT; i++)
        output_reader_set_paused(&console->readers[i], paused);
}

void console_drain(struct console *console)
{
    for (unsigned i = 0; i < STREAM_COUNT; i++)
        output_reader_drain(&console->readers[i]);
}

const char *console_last_output(const struct console *console)
{
    return tail_bytes(&console->last_output).data;
}
