#include "sessions/session/ops/system.h"

#include <string.h>

#include "protocol/base/alloc.h"
#include "protocol/base/path.h"
#include "protocol/base/timer.h"
#include "sessions/session/errand.h"
#include "sessions/session/ops/internal.h"
#include "sessions/session/private.h"

enum {
    READY_TIMEOUT_MS = 50 * 1000 /* a sandbox that is lost meanwhile tells nobody */
};

struct workspace ops_whole_workspace(const struct session *session)
{
    struct workspace workspace =
        workspace_of(session->manager->workspaces, &session->record, session->profile);

    workspace.system = sandbox_system(session->sandbox);
    return workspace;
}

struct workspace ops_workspace_for(const struct manager *manager, const struct found *found,
                                   const struct profile *profile, const char *path)
{
    bool is_outside =
        path[0] == '/' && !path_beneath(JAIL_HOME, path) && !workspace_is_mounted(profile, path);

    return found->session && is_outside ? ops_whole_workspace(found->session)
                                        : workspace_of(manager->workspaces, found->record, profile);
}

bool ops_jail_meets(const struct session *session, enum jail_need need)
{
    return need == NEED_JAIL ? sandbox_has_jail(session->sandbox)
                             : sandbox_is_unsealed(session->sandbox);
}

struct readying {
    struct pending base;
    struct uuid id;
    struct preparation preparation;
    struct session_observer observer;
};

static void stop_readying(struct pending *pending)
{
    struct readying *readying = (struct readying *)pending;

    sandbox_cancel(&readying->preparation);
    session_observer_remove(&readying->observer);
}

static void on_ready(const struct error *err, void *readying)
{
    stop_readying(readying);
    pending_finish(readying, &(struct outcome){.failure = err});
}

static void on_lost(void *readying)
{
    struct error err;

    error_set(&err, ERROR_UNAVAILABLE, "the session's jail ended meanwhile");
    on_ready(&err, readying);
}

static void on_event(const char *id, enum session_event event, void *context)
{
    struct readying *readying = context;

    if (event == SESSION_EVENT_ENDING && strcmp(id, readying->id.text) == 0) {
        sandbox_cancel(&readying->preparation);
        timer_start(readying->base.timer, 0);
    }
}

struct pending *ops_ready_jail(struct session *session, const struct owner *caller,
                               enum jail_need need, struct error *err)
{
    static const struct jail_mounts no_mounts;

    if (!ops_check_caller(&session->record, caller, err) || !session_check_awake(session, err) ||
        !sandbox_start(session->sandbox, err))
        return NULL;

    AUTO_FREE struct readying *readying = pending_new(sizeof(*readying), stop_readying);
    readying->id = session->record.id;
    readying->preparation =
        (struct preparation){.mounts = &no_mounts, .done = on_ready, .context = readying};
    if (need == NEED_JAIL)
        sandbox_prepare(session->sandbox, &readying->preparation);
    else if (sandbox_unseal(session->sandbox, &readying->preparation, err))
        audit_record(audit_on(&session->record, owner_name(caller)), "session_unseal",
                     json_object());
    else
        return NULL;

    readying->observer = (struct session_observer){.on_event = on_event, .context = readying};
    manager_observe(session->manager, &readying->observer);
    pending_set_timer(&readying->base, session->manager, on_lost, READY_TIMEOUT_MS);
    return &TAKE(readying)->base;
}

struct running {
    struct pending base;
    struct errand *errand;
};

static void stop_running(struct pending *pending)
{
    errand_cancel(((struct running *)pending)->errand);
}

static void on_errand_end(const struct errand_end *end, void *running)
{
    struct error err;

    error_set(&err, ERROR_CONFLICT, "%s", end->reason);
    pending_finish(running, &(struct outcome){.failure = end->exit_code == 0 ? NULL : &err});
}

struct pending *ops_run_errand(struct session *session, const struct owner *caller,
                               struct command_request request, struct error *err)
{
    if (!ops_check_caller(&session->record, caller, err))
        return NULL;

    AUTO_FREE struct running *running = pending_new(sizeof(*running), stop_running);
    request.actor = owner_name(caller);
    running->errand = errand_start(session, &request, on_errand_end, running, err);
    return running->errand ? &TAKE(running)->base : NULL;
}

struct pending *ops_move_across(struct session *session, const struct owner *caller,
                                const char *from, const char *to, struct error *err)
{
    AUTO_FREE char *parent = path_parent(to);
    const char *words[] = {"/bin/sh", "-c", "mkdir -p \"$3\" && exec mv -f -T \"$1\" \"$2\"",
                           "move",    from, to,
                           parent};
    AUTO_STRINGS struct string_list argv = {0};

    for (size_t i = 0; i < ARRAY_LEN(words); i++)
        string_list_add(&argv, words[i]);
    return ops_run_errand(session, caller, (struct command_request){.argv = &argv}, err);
}
