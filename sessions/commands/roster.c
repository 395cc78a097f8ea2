#include "sessions/commands/internal.h"

#include "protocol/base/alloc.h"
#include "protocol/base/json_field.h"
#include "sessions/launch.h"
#include "sessions/session_internal.h"

static void on_no_jail(const struct error *err, void *context)
{
    struct roster *roster = context;
    struct command *command;

    TAILQ_FOREACH (command, &roster->commands, entry) {
        if (command_is_running(command))
            command_fail(command, err->message);
    }
}

struct roster *roster_new(struct session *session)
{
    struct roster *roster = alloc_zeroed(sizeof(*roster));

    roster->session = session;
    roster->rosters = &session_services(session)->rosters;
    roster->courier = courier_new(session, on_no_jail, roster);
    launch_base_env(session_profile(session), &roster->env);
    TAILQ_INIT(&roster->commands);
    LIST_INSERT_HEAD(&roster->rosters->all, roster, entry);
    return roster;
}

void roster_free(struct roster *roster)
{
    while (!TAILQ_EMPTY(&roster->commands))
        command_free(TAILQ_FIRST(&roster->commands));
    LIST_REMOVE(roster, entry);
    courier_free(roster->courier);
    string_list_clear(&roster->env);
    free(roster);
}

void roster_meet_kernel(struct roster *roster, const struct launch *launch)
{
    if (roster->has_met_kernel)
        return;
    roster->has_met_kernel = true;
    string_list_clear(&roster->env);
    json_field_strings(launch->request, "env", &roster->env, &(struct error){0});
    courier_require(roster->courier, &launch->mounts);
}

bool roster_take_event(struct roster *roster, const struct frame *event, struct error *err)
{
    struct command *command;

    if (event->header.type == EVENT_JAIL_ENDED)
        roster_lose_jail(roster, "its first process was killed");
    if (event->header.type < EVENT_COMMAND_STARTED || event->header.type > EVENT_COMMAND_ENDED)
        return true;
    TAILQ_FOREACH (command, &roster->commands, entry) {
        if (command->state.number == event->header.target && command_is_running(command))
            return command_take_event(command, event, err);
    }
    return true;
}

static void kill_all(struct roster *roster, const char *what, const char *why)
{
    AUTO_FREE char *error = alloc_format("%s: %s", what, why);
    struct command *command;

    TAILQ_FOREACH (command, &roster->commands, entry) {
        if (command_is_running(command))
            command_kill(command, error);
    }
    courier_reset(roster->courier);
}

void roster_lose_jail(struct roster *roster, const char *why)
{
    courier_reset(roster->courier);
    kill_all(roster, "its jail ended", why);
}

void roster_close(struct roster *roster, const char *why)
{
    const struct command *command;

    kill_all(roster, "its session ended", why);
    TAILQ_FOREACH (command, &roster->commands, entry) {
        if (command->idempotency_key)
            register_remove(command);
    }
}

bool roster_is_awaited(const struct roster *roster)
{
    const struct command *command;

    TAILQ_FOREACH (command, &roster->commands, entry) {
        if (command_is_running(command) && !TAILQ_EMPTY(&command->followers))
            return true;
    }
    return false;
}

bool roster_forget_oldest(struct roster *roster)
{
    struct command *command;

    TAILQ_FOREACH (command, &roster->commands, entry) {
        if (!command_is_running(command) && !command->forgotten &&
            TAILQ_EMPTY(&command->followers)) {
            command_forget(command);
            return true;
        }
    }
    return false;
}

struct command *command_find(const struct session *session, const char *id, struct error *err)
{
    struct command *command;

    TAILQ_FOREACH (command, &session_roster(session)->commands, entry) {
        if (!command->forgotten && strcmp(command->state.id.text, id) == 0)
            return command;
    }
    error_set(err, ERROR_NOT_FOUND, "the session has no command %.64s", id);
    return NULL;
}

struct command *command_after(const struct session *session, uint32_t number)
{
    struct command *command;

    TAILQ_FOREACH (command, &session_roster(session)->commands, entry) {
        if (!command->forgotten && command->state.number > number)
            return command;
    }
    return NULL;
}
