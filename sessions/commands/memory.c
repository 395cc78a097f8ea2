#include "sessions/commands/memory.h"

#include <sys/param.h>

#include "protocol/base/clock.h"

#define SESSION_BYTES (64 * MIB)
#define GATEWAY_BYTES (512 * MIB)

/* What is left of each stream at the least. */
#define STUB_BYTES (16 * KIB)

/* Above what two stubs and the order of their turns can take, so that a cut always gains. */
#define WORTH_CUTTING_BYTES (128 * KIB)

enum {
    UNUSED_MS = 3000
};

static size_t output_bytes(const struct command *command)
{
    return command->is_unloaded ? command->unloaded.bytes
                                : transcript_memory_bytes(command->transcript);
}

static void set_count(struct command *command, size_t kept_bytes, size_t memory_bytes)
{
    struct command_table *table = command->table;
    struct command_tables *tables = table->tables;

    table->kept_bytes = table->kept_bytes - command->kept_bytes + kept_bytes;
    table->memory_bytes = table->memory_bytes - command->memory_bytes + memory_bytes;
    tables->memory_bytes = tables->memory_bytes - command->memory_bytes + memory_bytes;
    command->kept_bytes = kept_bytes;
    command->memory_bytes = memory_bytes;
}

void memory_count(struct command *command)
{
    if (command->forgotten)
        memory_discount(command);
    else
        set_count(command, command->argv_bytes + output_bytes(command),
                  command->argv_bytes + transcript_memory_bytes(command->transcript));
}

void memory_discount(struct command *command)
{
    set_count(command, 0, 0);
}

static void empty(struct command *command)
{
    size_t limit_bytes = transcript_limit_bytes(command->transcript);

    transcript_free(command->transcript);
    command->transcript = transcript_new(limit_bytes, 0);
    command->stored = (struct stored_output){.session_key = command->stored.session_key,
                                             .command_number = command->state.number};
}

bool memory_load(struct command *command, struct error *err)
{
    command->used_ms = clock_now_ms();
    if (!command->is_unloaded)
        return true;
    empty(command);
    if (!stored_output_load(&command->stored, command->transcript, command->table->store, err)) {
        empty(command);
        return false;
    }
    for (enum command_stream i = 0; i < COMMAND_STREAM_COUNT; i++)
        transcript_add_at(command->transcript, i, command->unloaded.end.offsets[i], BYTES(""));
    transcript_end(command->transcript);
    command->is_unloaded = false;
    memory_count(command);
    command_table_save_soon(command->table);
    return true;
}

static bool is_at_rest(const struct command *command)
{
    return !command_is_running(command) && TAILQ_EMPTY(&command->watchers);
}

static bool unload(struct command_table *table, int64_t used_by_ms)
{
    struct command *command;
    bool has_more = false;

    TAILQ_FOREACH (command, &table->commands, entry) {
        if (command->is_unloaded || command->forgotten || !is_at_rest(command) ||
            !command_is_saved(command))
            continue;
        if (command->used_ms > used_by_ms) {
            has_more = true;
            continue;
        }
        command->unloaded = (struct stored_summary){
            .bytes = transcript_memory_bytes(command->transcript),
            .end = {{transcript_spool(command->transcript, COMMAND_STDOUT)->total,
                     transcript_spool(command->transcript, COMMAND_STDERR)->total}},
            .is_truncated = transcript_is_truncated(command->transcript)};
        command->is_unloaded = true;
        empty(command);
        memory_count(command);
    }
    return has_more;
}

bool memory_unload_unused(struct command_table *table)
{
    return unload(table, clock_now_ms() - UNUSED_MS);
}

static bool cut(struct command *command, size_t stream_bytes)
{
    if (!memory_load(command, &(struct error){0}))
        return false;
    transcript_shrink(command->transcript, stream_bytes, stream_bytes / 2);
    memory_count(command);
    command->has_changed = true;
    command_table_save_soon(command->table);
    return true;
}

/* Old results go first, since they have most likely been read. Returns whether it freed any. */
static bool relieve(struct command_table *table, bool only_memory)
{
    struct command *largest = NULL;
    size_t largest_bytes = WORTH_CUTTING_BYTES;
    struct command *command;

    TAILQ_FOREACH (command, &table->commands, entry) {
        size_t bytes = output_bytes(command);

        if (command->forgotten || bytes <= WORTH_CUTTING_BYTES ||
            (only_memory && command->is_unloaded))
            continue;
        if (is_at_rest(command))
            return cut(command, STUB_BYTES);
        if (bytes > largest_bytes) {
            largest = command;
            largest_bytes = bytes;
        }
    }
    if (largest)
        return cut(largest, MAX(STUB_BYTES, largest_bytes / 8));
    return !table->is_view && command_table_forget_oldest(table);
}

static struct command_table *heaviest(const struct command_tables *tables)
{
    struct command_table *found = LIST_FIRST(&tables->all);
    struct command_table *table;

    LIST_FOREACH (table, &tables->all, entry) {
        if (table->memory_bytes > found->memory_bytes)
            found = table;
    }
    return found;
}

void memory_enforce(struct command_table *table)
{
    struct command_tables *tables = table->tables;
    size_t limit = MAX(SESSION_BYTES, 3 * MIN(table->output_bytes, GATEWAY_BYTES));

    while (table->part && table->kept_bytes > limit && relieve(table, false))
        continue;
    if (tables->memory_bytes <= GATEWAY_BYTES)
        return;
    LIST_FOREACH (table, &tables->all, entry)
        unload(table, INT64_MAX);
    while (tables->memory_bytes > GATEWAY_BYTES && relieve(heaviest(tables), true))
        continue;
}
