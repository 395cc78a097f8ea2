#include "sessions/session/errand.h"

#include <stdlib.h>

#include "protocol/base/alloc.h"
#include "protocol/base/utf8.h"
#include "sessions/session/private.h"

enum {
    MAX_REASON_BYTES = 800
};

struct errand {
    struct manager *manager;
    struct uuid session;
    struct command_watcher watcher;
    void (*done)(const struct errand_end *end, void *context);
    void *context;
};

void errand_cancel(struct errand *errand)
{
    if (!errand)
        return;

    const struct session *session = manager_find_session(errand->manager, errand->session.text);
    struct command *command = errand->watcher.command;

    command_unwatch(&errand->watcher);
    if (command && session && !session_is_ending(session))
        command_forget(command);
    free(errand);
}

static char *read_reason(const struct command *command)
{
    const struct command_state *state = command_state(command);
    const struct transcript *transcript = command_transcript(command);
    struct excerpt excerpt = transcript_excerpt(transcript, COMMAND_STDERR);
    AUTO_BUFFER struct buffer text = {0};

    if (state->error)
        return alloc_string(state->error);
    while (transcript_read_excerpt(transcript, &excerpt, &text)) {
        if (text.len > MAX_REASON_BYTES)
            buffer_drop(&text, utf8_boundary(buffer_bytes(&text), text.len - MAX_REASON_BYTES));
    }

    struct bytes said = bytes_trim(buffer_bytes(&text));
    return said.len > 0 ? alloc_substring(said.data, said.len)
                        : alloc_string(command_status_name(state->status));
}

static void on_gone(const struct command *command, void *context)
{
    const struct command_state *state = command_state(command);
    struct errand over = *(struct errand *)context;
    AUTO_FREE char *reason = read_reason(command);
    struct errand_end end = {state->status == COMMAND_EXITED ? state->exit_code : -1, reason};

    if (state->status == COMMAND_FAILED)
        end.exit_code = ERRAND_NEVER_RAN;
    utf8_mask_invalid(reason);
    errand_cancel(context);
    over.done(&end, over.context);
}

static void on_change(void *context)
{
    struct errand *errand = context;

    if (!command_is_running(errand->watcher.command))
        on_gone(errand->watcher.command, errand);
}

struct errand *errand_start(struct session *session, const struct command_request *request,
                            void (*done)(const struct errand_end *end, void *context),
                            void *context, struct error *err)
{
    struct command *command = command_start(session->commands, request, err);

    if (!command)
        return NULL;

    struct errand *errand = alloc_zeroed(sizeof(*errand));
    *errand = (struct errand){
        .manager = session->manager,
        .session = session->record.id,
        .watcher = {.on_change = on_change, .on_gone = on_gone, .context = errand},
        .done = done,
        .context = context,
    };
    command_watch(command, &errand->watcher);
    return errand;
}
