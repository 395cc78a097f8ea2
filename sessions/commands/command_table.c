#include "sessions/commands/internal.h"

#include <sys/param.h>

#include "protocol/base/alloc.h"
#include "protocol/base/clock.h"
#include "protocol/base/json_field.h"
#include "protocol/base/log.h"
#include "protocol/base/timer.h"
#include "sessions/commands/memory.h"
#include "sessions/kernelspec/launch.h"
#include "sessions/session/session_internal.h"

enum {
    /* How long a stopped session's commands stay in memory for their reader's next request. */
    VIEW_MS = 5000
};

static void on_no_jail(const struct error *err, void *context)
{
    struct roster *roster = context;
    struct command *command;

    TAILQ_FOREACH (command, &roster->commands, entry) {
        if (command_is_running(command))
            command_fail(command, err->message);
    }
}

static void destroy(struct roster *roster)
{
    while (!TAILQ_EMPTY(&roster->commands))
        command_free(TAILQ_FIRST(&roster->commands));
    LIST_REMOVE(roster, entry);
    timer_free(roster->review);
    string_list_clear(&roster->env);
    free(roster->forgotten);
    free(roster);
}

static bool is_followed(const struct roster *roster)
{
    const struct command *command;

    TAILQ_FOREACH (command, &roster->commands, entry) {
        if (!TAILQ_EMPTY(&command->followers))
            return true;
    }
    return false;
}

static void review(void *context)
{
    struct roster *roster = context;

    roster_save(roster);
    if (memory_unload_unused(roster))
        register_save_soon(roster);
    if (roster->session)
        return;
    if (roster->is_behind || is_followed(roster) || clock_now_ms() < roster->kept_until_ms) {
        register_save_soon(roster);
        return;
    }
    if (roster->last_number > 0)
        register_note_size(roster->services->store, roster->session_key, &(struct error){0});
    destroy(roster);
}

static struct roster *create(struct services *services)
{
    struct roster *roster = alloc_zeroed(sizeof(*roster));

    roster->services = services;
    roster->review = timer_new(services->loop, review, roster);
    TAILQ_INIT(&roster->commands);
    LIST_INSERT_HEAD(&services->rosters.all, roster, entry);
    return roster;
}

struct roster *roster_new(struct session *session)
{
    struct roster *roster = create(session_services(session));

    roster->session = session;
    roster->courier = courier_new(session, on_no_jail, roster);
    launch_base_env(session_profile(session), &roster->env);
    return roster;
}

void roster_free(struct roster *roster)
{
    struct command *command;

    roster->session = NULL;
    courier_free(TAKE(roster->courier));
    string_list_clear(&roster->env);
    TAILQ_FOREACH (command, &roster->commands, entry)
        command_dismiss_followers(command);
    review(roster);
}

void rosters_clear(struct rosters *rosters)
{
    for (struct roster *roster = LIST_FIRST(&rosters->all), *next; roster; roster = next) {
        next = LIST_NEXT(roster, entry);
        if (!roster_save(roster))
            log_error(NULL, "commands' results that waited for room on the disk are lost");
        destroy(roster);
    }
}

static struct roster *find_stopped(const struct services *services, int64_t session_key)
{
    struct roster *roster = LIST_FIRST(&services->rosters.all);

    while (roster && (roster->session || roster->is_outdated || roster->session_key != session_key))
        roster = LIST_NEXT(roster, entry);
    return roster;
}

/* The store may lack some of what the session's last run left. */
static void take_over(struct roster *roster, struct roster *earlier)
{
    struct command *command;

    while ((command = TAILQ_FIRST(&earlier->commands))) {
        memory_discount(command);
        TAILQ_REMOVE(&earlier->commands, command, entry);
        TAILQ_INSERT_TAIL(&roster->commands, command, entry);
        command->roster = roster;
        memory_count(command);
    }
    for (size_t i = 0; i < earlier->forgotten_count; i++)
        register_forget(roster, earlier->forgotten[i]);
    roster->last_number = earlier->last_number;
    destroy(earlier);
    register_save_soon(roster);
}

static bool fill(struct roster *roster, bool may_be_running, struct error *err)
{
    int64_t key = session_record(roster->session)->key;
    struct roster *earlier = find_stopped(roster->services, key);

    roster->session_key = key;
    roster->output_bytes = (size_t)session_limits(roster->session)->output_bytes;
    if (earlier && !earlier->is_view) {
        take_over(roster, earlier);
        return true;
    }
    if (earlier)
        earlier->is_outdated = true;
    if (!recall_roster(roster, may_be_running, err)) {
        roster->session_key = 0;
        return false;
    }
    memory_enforce(roster);
    return true;
}

bool roster_fill(struct roster *roster, struct error *err)
{
    return roster->session_key != 0 || fill(roster, false, err);
}

bool roster_inherit(struct roster *roster, struct error *err)
{
    return fill(roster, true, err);
}

static struct roster *open_view(struct services *services, const struct record *record,
                                struct error *err)
{
    const json_t *limits = json_object_get(record->settings, "limits");
    struct roster *roster = create(services);

    roster->is_view = true;
    roster->session_key = record->key;
    roster->output_bytes = (size_t)json_integer_value(json_object_get(limits, "output_bytes"));
    if (!recall_roster(roster, false, err)) {
        destroy(roster);
        return NULL;
    }
    register_save_soon(roster);
    return roster;
}

struct roster *roster_of(struct services *services, const struct record *record, struct error *err)
{
    struct roster *roster;

    LIST_FOREACH (roster, &services->rosters.all, entry) {
        if (roster->session && session_record(roster->session)->key == record->key)
            return roster_fill(roster, err) ? roster : NULL;
    }
    roster = find_stopped(services, record->key) ?: open_view(services, record, err);
    if (roster)
        roster->kept_until_ms = clock_now_ms() + VIEW_MS;
    return roster;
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

    /* A forgotten command's background children still write under its number. */
    roster->last_number = MAX(roster->last_number, event->header.target);
    TAILQ_FOREACH (command, &roster->commands, entry) {
        if (command->state.number == event->header.target && !command->forgotten &&
            (command_is_running(command) || event->header.type == EVENT_COMMAND_OUTPUT))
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
    kill_all(roster, "its session ended", why);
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

struct command *command_find(struct roster *roster, const char *id, struct error *err)
{
    struct command *command;

    memory_enforce(roster);
    TAILQ_FOREACH (command, &roster->commands, entry) {
        if (!command->forgotten && strcmp(command->state.id.text, id) == 0)
            return memory_load(command, err) ? command : NULL;
    }
    error_set(err, ERROR_NOT_FOUND, "the session has no command %.64s", id);
    return NULL;
}

struct command *command_after_in(const struct roster *roster, uint32_t number)
{
    struct command *command;

    TAILQ_FOREACH (command, &roster->commands, entry) {
        if (!command->forgotten && command->state.number > number)
            return command;
    }
    return NULL;
}

struct command *command_after(const struct session *session, uint32_t number)
{
    return command_after_in(session_roster(session), number);
}
