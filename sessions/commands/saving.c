/* Keeps the store in step with a command table. Whatever the disk has no room for stays in memory,
 * and in the shim's journal, until it has. */

#include "sessions/commands/internal.h"

#include <errno.h>
#include <sys/param.h>

#include "protocol/base/alloc.h"
#include "protocol/base/base64.h"
#include "protocol/base/clock.h"
#include "protocol/base/json_field.h"
#include "protocol/base/log.h"
#include "protocol/base/timer.h"

/* How fast a session's output past output_bytes is stored. A flood would otherwise take the disk,
 * only to replace the same tail again and again. */
#define SURPLUS_BYTES_PER_MS (8 * KIB)

enum {
    RETRY_MS = 250
};

static json_t *end_to_json(const struct command *command)
{
    const struct command_state *state = &command->state;

    if (command_is_running(command))
        return NULL;
    return json_pack("{ss si si so* sI s[II]}", "status", command_status_name(state->status),
                     "exit_code", state->exit_code, "signal", state->signal, "error",
                     state->error ? json_lossy_string(state->error) : NULL, "duration_ms",
                     (json_int_t)command_duration_ms(command), "bytes",
                     (json_int_t)transcript_spool(command->transcript, COMMAND_STDOUT)->total,
                     (json_int_t)transcript_spool(command->transcript, COMMAND_STDERR)->total);
}

/* A header need not be UTF-8. */
static void add_key(json_t *json, const char *key)
{
    AUTO_BUFFER struct buffer encoded = {0};

    if (json_object_set_new(json, "key", json_string(key)) == 0)
        return;
    base64_encode(bytes_of(key), &encoded);
    json_object_set_new(json, "key_base64", json_string(encoded.data));
}

static bool write_state(const struct command *command, struct store *store, struct error *err)
{
    const struct command_state *state = &command->state;
    AUTO_JSON json_t *json = alloc_check(json_pack(
        "{ss so sb sf sI sI sI sb sI so*}", "id", state->id.text, "argv",
        string_list_to_json(&state->argv), "terminal", state->on_terminal, "timeout_s",
        state->timeout_s, "created", (json_int_t)state->created_us, "pid", (json_int_t)state->pid,
        "output_bytes", (json_int_t)transcript_limit_bytes(command->transcript), "input_closed",
        command->input_closed, "fingerprint", (json_int_t)command->fingerprint, "end",
        end_to_json(command)));

    if (command->idempotency_key)
        add_key(json, command->idempotency_key);

    AUTO_FREE char *text = json_to_text(json);
    return store_write(store,
                       SQL("REPLACE INTO commands VALUES (?, ?, ?)",
                           SQL_INT(command->table->session_key), SQL_INT(state->number),
                           SQL_BYTES(bytes_of(text))),
                       err);
}

bool command_is_saved(const struct command *command)
{
    return command->forgotten || command->table->is_view ||
           (!command->has_changed &&
            stored_output_is_current(&command->stored, command->transcript));
}

static bool save_command(struct command *command, struct error *err)
{
    struct command_table *table = command->table;
    struct store *store = table->store;
    struct stored_output stored = command->stored;
    bool is_last = command->has_changed && !command_is_running(command);
    bool may_wait = !is_last && table->part && clock_now_ms() < table->surplus_from_ms;
    size_t surplus_bytes = 0;

    if (!store_begin(store, err) ||
        !store_finish(store,
                      (!command->has_changed || write_state(command, store, err)) &&
                          stored_output_save(&stored, command->transcript, store,
                                             may_wait ? NULL : &surplus_bytes, err),
                      err))
        return false;
    command->stored = stored;
    command->has_changed = false;
    if (surplus_bytes > 0)
        table->surplus_from_ms = clock_now_ms() + (int64_t)(surplus_bytes / SURPLUS_BYTES_PER_MS);
    return true;
}

/* A command goes at once, and its output a part at a time. */
static bool delete_forgotten(struct command_table *table, struct error *err)
{
    struct store *store = table->store;
    bool is_gone = true;

    while (table->forgotten_count > 0 && is_gone) {
        uint32_t number = table->forgotten[table->forgotten_count - 1];

        if (!store_write(store,
                         SQL("DELETE FROM commands WHERE session = ? AND number = ?",
                             SQL_INT(table->session_key), SQL_INT(number)),
                         err) ||
            !stored_output_delete_some(store, table->session_key, number, &is_gone, err))
            return false;
        table->forgotten_count -= is_gone;
    }
    return true;
}

/* Returns whether waiting may help. If not, the write is given up. */
static bool is_for_want_of_room(struct command_table *table, const struct error *err)
{
    if (err->errnum == ENOSPC)
        return true;
    if (!table->has_warned)
        log_warning(NULL, "store a command: %s", err->message);
    table->has_warned = true;
    return false;
}

bool command_table_save(struct command_table *table)
{
    struct command *command;
    bool lacks_room = false;
    bool has_more = false;
    struct error err;

    if (delete_forgotten(table, &err))
        has_more = table->forgotten_count > 0;
    else
        has_more = is_for_want_of_room(table, &err);
    TAILQ_FOREACH (command, &table->commands, entry) {
        if (command_is_saved(command))
            continue;
        if (save_command(command, &err))
            has_more |= !command_is_saved(command);
        else
            lacks_room |= is_for_want_of_room(table, &err);
    }
    table->is_behind = has_more || lacks_room;
    if (table->is_behind)
        command_table_save_soon(table);
    return !lacks_room;
}

void command_table_save_soon(struct command_table *table)
{
    if (!timer_is_running(table->review))
        timer_start(table->review, RETRY_MS);
}

void command_table_delete_later(struct command_table *table, uint32_t number)
{
    table->forgotten =
        alloc_resize(table->forgotten, table->forgotten_count + 1, sizeof(*table->forgotten));
    table->forgotten[table->forgotten_count++] = number;
}

bool command_table_store_size(struct store *store, int64_t session_key, struct error *err)
{
    return store_write(store,
                       SQL("UPDATE sessions SET command_bytes = (SELECT total(length(bytes)) FROM "
                           "command_output WHERE session = ?1) WHERE key = ?1",
                           SQL_INT(session_key)),
                       err);
}
