#include "sessions/commands/internal.h"
#include "sessions/sandbox/public.h"

#include <sys/param.h>

#include "protocol/base/alloc.h"
#include "protocol/base/clock.h"
#include "protocol/base/json_field.h"
#include "protocol/base/log.h"
#include "protocol/base/timer.h"
#include "sessions/commands/memory.h"
#include "sessions/kernelspec/public.h"

enum {
    /* How long a stopped session's commands stay in memory for their reader's next request. */
    VIEW_MS = 5000
};

static void on_no_jail(const struct error *err, void *context)
{
    struct command_table *table = context;
    struct command *command;

    TAILQ_FOREACH (command, &table->commands, entry) {
        if (command_is_running(command))
            command_fail(command, err->message);
    }
}

static void destroy(struct command_table *table)
{
    while (!TAILQ_EMPTY(&table->commands))
        command_free(TAILQ_FIRST(&table->commands));
    LIST_REMOVE(table, entry);
    timer_free(table->review);
    string_list_clear(&table->env);
    free(table->forgotten);
    free(table);
}

static bool is_followed(const struct command_table *table)
{
    const struct command *command;

    TAILQ_FOREACH (command, &table->commands, entry) {
        if (!TAILQ_EMPTY(&command->watchers))
            return true;
    }
    return false;
}

static void review(void *context)
{
    struct command_table *table = context;

    command_table_save(table);
    if (memory_unload_unused(table))
        command_table_save_soon(table);
    if (table->part)
        return;
    if (table->is_behind || is_followed(table) || clock_now_ms() < table->kept_until_ms) {
        command_table_save_soon(table);
        return;
    }
    if (table->last_number > 0)
        command_table_store_size(table->store, table->session_key, &(struct error){0});
    destroy(table);
}

static struct command_table *create(struct command_tables *tables, struct event_base *loop,
                                    struct store *store)
{
    struct command_table *table = alloc_zeroed(sizeof(*table));

    table->tables = tables;
    table->loop = loop;
    table->store = store;
    table->review = timer_new(loop, review, table);
    TAILQ_INIT(&table->commands);
    LIST_INSERT_HEAD(&tables->all, table, entry);
    return table;
}

struct command_table *command_table_new(struct command_tables *tables,
                                        const struct part_context *part, struct sandbox *sandbox,
                                        const struct command_table_handlers *handlers,
                                        void *context)
{
    struct command_table *table = create(tables, part->loop, part->store);

    table->part = part;
    table->sandbox = sandbox;
    table->handlers = handlers;
    table->context = context;
    table->send_queue = send_queue_new(sandbox, on_no_jail, table);
    launch_plain_env(part->profile, &table->env);
    sandbox_set_variables(sandbox, &table->env);
    return table;
}

void command_table_free(struct command_table *table)
{
    struct command *command;

    table->part = NULL;
    table->sandbox = NULL;
    send_queue_free(TAKE(table->send_queue));
    string_list_clear(&table->env);
    TAILQ_FOREACH (command, &table->commands, entry)
        command_dismiss_watchers(command);
    review(table);
}

void command_tables_clear(struct command_tables *tables)
{
    for (struct command_table *table = LIST_FIRST(&tables->all), *next; table; table = next) {
        next = LIST_NEXT(table, entry);
        if (!command_table_save(table))
            log_error(NULL, "commands' results that waited for room on the disk are lost");
        destroy(table);
    }
}

static struct command_table *find_stopped(const struct command_tables *tables, int64_t session_key)
{
    struct command_table *table = LIST_FIRST(&tables->all);

    while (table && (table->part || table->is_outdated || table->session_key != session_key))
        table = LIST_NEXT(table, entry);
    return table;
}

/* The store may lack some of what the session's last run left. */
static void take_over(struct command_table *table, struct command_table *earlier)
{
    struct command *command;

    while ((command = TAILQ_FIRST(&earlier->commands))) {
        memory_discount(command);
        TAILQ_REMOVE(&earlier->commands, command, entry);
        TAILQ_INSERT_TAIL(&table->commands, command, entry);
        command->table = table;
        memory_count(command);
    }
    for (size_t i = 0; i < earlier->forgotten_count; i++)
        command_table_delete_later(table, earlier->forgotten[i]);
    table->last_number = earlier->last_number;
    destroy(earlier);
    command_table_save_soon(table);
}

static bool fill(struct command_table *table, bool may_be_running, struct error *err)
{
    int64_t key = table->part->record->key;
    struct command_table *earlier = find_stopped(table->tables, key);

    table->session_key = key;
    table->output_bytes = (size_t)table->part->limits->output_bytes;
    if (earlier && !earlier->is_view) {
        take_over(table, earlier);
        return true;
    }
    if (earlier)
        earlier->is_outdated = true;
    if (!command_table_load(table, may_be_running, err)) {
        table->session_key = 0;
        return false;
    }
    memory_enforce(table);
    return true;
}

bool command_table_fill(struct command_table *table, struct error *err)
{
    return table->session_key != 0 || fill(table, false, err);
}

bool command_table_recover(struct command_table *table, struct error *err)
{
    return fill(table, true, err);
}

static struct command_table *open_view(struct command_tables *tables, struct event_base *loop,
                                       struct store *store, const struct record *record,
                                       struct error *err)
{
    const json_t *limits = json_object_get(record->settings, "limits");
    struct command_table *table = create(tables, loop, store);

    table->is_view = true;
    table->session_key = record->key;
    table->output_bytes = (size_t)json_integer_value(json_object_get(limits, "output_bytes"));
    if (!command_table_load(table, false, err)) {
        destroy(table);
        return NULL;
    }
    command_table_save_soon(table);
    return table;
}

struct command_table *command_table_of(struct command_tables *tables, struct event_base *loop,
                                       struct store *store, const struct record *record,
                                       struct error *err)
{
    struct command_table *table;

    LIST_FOREACH (table, &tables->all, entry) {
        if (table->part && table->part->record->key == record->key)
            return command_table_fill(table, err) ? table : NULL;
    }
    table = find_stopped(tables, record->key) ?: open_view(tables, loop, store, record, err);
    if (table)
        table->kept_until_ms = clock_now_ms() + VIEW_MS;
    return table;
}

void command_table_meet_kernel(struct command_table *table, const struct launch *launch)
{
    if (table->has_met_kernel)
        return;
    table->has_met_kernel = true;
    string_list_clear(&table->env);
    json_field_strings(launch->request, "env", &table->env, &(struct error){0});
    send_queue_require(table->send_queue, &launch->mounts);
}

bool command_table_take_event(struct command_table *table, const struct frame *event,
                              struct error *err)
{
    struct command *command;

    if (event->header.type == EVENT_JAIL_ENDED)
        command_table_lose_jail(table, "its first process was killed");
    if (event->header.type < EVENT_COMMAND_STARTED || event->header.type > EVENT_COMMAND_ENDED)
        return true;

    /* A forgotten command's background children still write under its number. */
    table->last_number = MAX(table->last_number, event->header.target);
    TAILQ_FOREACH (command, &table->commands, entry) {
        if (command->state.number == event->header.target && !command->forgotten &&
            (command_is_running(command) || event->header.type == EVENT_COMMAND_OUTPUT))
            return command_take_event(command, event, err);
    }
    return true;
}

static void kill_all(struct command_table *table, const char *what, const char *why)
{
    AUTO_FREE char *error = alloc_format("%s: %s", what, why);
    struct command *command;

    TAILQ_FOREACH (command, &table->commands, entry) {
        if (command_is_running(command))
            command_kill(command, error);
    }
    send_queue_reset(table->send_queue);
}

void command_table_lose_jail(struct command_table *table, const char *why)
{
    send_queue_reset(table->send_queue);
    kill_all(table, "its jail ended", why);
}

void command_table_close(struct command_table *table, const char *why)
{
    table->is_closed = true;
    kill_all(table, "its session ended", why);
}

size_t command_table_count_running(const struct command_table *table)
{
    const struct command *command;
    size_t count = 0;

    TAILQ_FOREACH (command, &table->commands, entry)
        count += command_is_running(command);
    return count;
}

bool command_table_is_awaited(const struct command_table *table)
{
    const struct command *command;

    TAILQ_FOREACH (command, &table->commands, entry) {
        if (command_is_running(command) && !TAILQ_EMPTY(&command->watchers))
            return true;
    }
    return false;
}

bool command_table_forget_oldest(struct command_table *table)
{
    struct command *command;

    TAILQ_FOREACH (command, &table->commands, entry) {
        if (!command_is_running(command) && !command->forgotten &&
            TAILQ_EMPTY(&command->watchers)) {
            command_forget(command);
            return true;
        }
    }
    return false;
}

struct command *command_find(struct command_table *table, const char *id, struct error *err)
{
    struct command *command;

    memory_enforce(table);
    TAILQ_FOREACH (command, &table->commands, entry) {
        if (!command->forgotten && strcmp(command->state.id.text, id) == 0)
            return memory_load(command, err) ? command : NULL;
    }
    error_set(err, ERROR_NOT_FOUND, "the session has no command %.64s", id);
    return NULL;
}

struct command *command_after(const struct command_table *table, uint32_t number)
{
    struct command *command;

    TAILQ_FOREACH (command, &table->commands, entry) {
        if (!command->forgotten && command->state.number > number)
            return command;
    }
    return NULL;
}
