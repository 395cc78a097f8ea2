#include "gateway/fronts/jupyter/terminals.h"

#include "protocol/base/alloc.h"
#include "protocol/base/timer.h"

#define SETTING "jupyter_terminal"

/* A folder that is not there gives the home, as in jupyter_server. Small images have no bash. */
#define START_SCRIPT "cd -- \"$1\" 2>/dev/null; [ -x /bin/bash ] && exec /bin/bash; exec /bin/sh"

enum {
    SWEEP_MS = 500
};

struct terminals {
    struct manager *manager;
    struct timer *sweep;
    struct session_observer observer;
};

static const char *setting(const struct session *session, const char *key)
{
    return json_string_value(
        json_object_get(json_object_get(session_record(session)->settings, SETTING), key));
}

static struct command *running_shell(const struct session *session)
{
    const char *id = setting(session, "command");
    struct command *shell = id && !session_is_ending(session)
                                ? command_find(session_commands(session), id, &(struct error){0})
                                : NULL;

    return shell && command_is_running(shell) ? shell : NULL;
}

/* Someone may have taken up the session through /v1, and run code in it. */
static bool is_only_a_terminal(const struct session *session)
{
    return setting(session, "command") && !session_kernel_at(session, 0);
}

/* Ends the sessions whose shell has exited. Watching a shell would keep its session from ever
 * being idle. */
static void sweep(void *context)
{
    struct terminals *terminals = context;

    for (struct session *each = NULL; (each = manager_next_session(terminals->manager, each));) {
        if (running_shell(each))
            timer_start(terminals->sweep, SWEEP_MS);
        else if (is_only_a_terminal(each))
            session_end(each, "its terminal's shell has exited");
    }
}

static void on_event(const char *id, enum session_event event, void *context)
{
    const struct terminals *terminals = context;
    struct session *session = manager_find_session(terminals->manager, id);

    if (event == SESSION_EVENT_ENDING && session && is_only_a_terminal(session))
        ops_keep_only_for_files(session);

    /* One that runs again, or comes from a snapshot, has no shell and is not to be swept. */
    if (event == SESSION_EVENT_STARTED && session)
        json_object_del(session_record(session)->settings, SETTING);
}

struct terminals *terminals_new(struct event_base *loop, struct manager *manager)
{
    struct terminals *terminals = alloc_zeroed(sizeof(*terminals));

    *terminals = (struct terminals){.manager = manager,
                                    .sweep = timer_new(loop, sweep, terminals),
                                    .observer = {.on_event = on_event, .context = terminals}};
    manager_observe(manager, &terminals->observer);
    timer_start(terminals->sweep, SWEEP_MS); /* for those that are about to be adopted */
    return terminals;
}

void terminals_free(struct terminals *terminals)
{
    session_observer_remove(&terminals->observer);
    timer_free(terminals->sweep);
    free(terminals);
}

bool terminals_next(const struct terminals *terminals, const char *owner, const char *workspace,
                    struct terminal *terminal)
{
    while ((terminal->session = manager_next_session(terminals->manager, terminal->session))) {
        const struct record *record = session_record(terminal->session);

        if (!record->workspace || strcmp(record->workspace, workspace) != 0 ||
            strcmp(record->owner, owner) != 0)
            continue;
        terminal->name = setting(terminal->session, "name");
        terminal->shell = running_shell(terminal->session);
        if (terminal->name && terminal->shell)
            return true;
    }
    return false;
}

bool terminals_start(struct terminals *terminals, struct session *session, const char *name,
                     const char *cwd, struct terminal *terminal, struct error *err)
{
    const char *const words[] = {"/bin/sh", "-c", START_SCRIPT, "sh", cwd};
    AUTO_STRINGS struct string_list argv = {0};

    for (size_t i = 0; i < ARRAY_LEN(words); i++)
        string_list_add(&argv, words[i]);

    struct command_request request = {
        .actor = session_owner(session), .argv = &argv, .terminal = {.rows = 24, .columns = 80}};
    struct command *shell = command_start(session_commands(session), &request, err);

    if (!shell ||
        !record_keep_setting(
            manager_store(terminals->manager), session_record(session), SETTING,
            json_pack("{ss ss}", "name", name, "command", command_state(shell)->id.text), err)) {
        session_abandon(session, err->message);
        return false;
    }
    session_confirm(session);
    if (!timer_is_running(terminals->sweep))
        timer_start(terminals->sweep, SWEEP_MS);
    *terminal = (struct terminal){setting(session, "name"), session, shell};
    return true;
}
