#include "sessions/commands/memory.h"

#include <sys/param.h>

#include "sessions/services.h"

#define SESSION_BYTES (64 * MIB)
#define GATEWAY_BYTES (512 * MIB)

/* What is left of each stream at the least. */
#define STUB_BYTES (16 * KIB)

/* Above what two stubs and the order of their turns can take, so that a cut always gains. */
#define WORTH_CUTTING_BYTES (128 * KIB)

static void set_count(struct command *command, size_t bytes)
{
    struct roster *roster = command->roster;
    struct rosters *rosters = &roster->services->rosters;

    roster->memory_bytes = roster->memory_bytes - command->memory_bytes + bytes;
    rosters->memory_bytes = rosters->memory_bytes - command->memory_bytes + bytes;
    command->memory_bytes = bytes;
}

void memory_count(struct command *command)
{
    if (command->forgotten)
        memory_discount(command);
    else
        set_count(command, command->argv_bytes + transcript_memory_bytes(command->transcript));
}

void memory_discount(struct command *command)
{
    set_count(command, 0);
}

static void cut(struct command *command, size_t stream_bytes)
{
    transcript_shrink(command->transcript, stream_bytes, stream_bytes / 2);
    memory_count(command);
    command->has_changed = true;
    register_save_soon(command->roster);
}

/* Old results go first, since they have most likely been read. Returns whether it freed any. */
static bool relieve(struct roster *roster)
{
    struct command *largest = NULL;
    size_t largest_bytes = WORTH_CUTTING_BYTES;
    struct command *command;

    TAILQ_FOREACH (command, &roster->commands, entry) {
        size_t bytes = transcript_memory_bytes(command->transcript);

        if (command->forgotten || bytes <= WORTH_CUTTING_BYTES)
            continue;
        if (!command_is_running(command) && TAILQ_EMPTY(&command->followers)) {
            cut(command, STUB_BYTES);
            return true;
        }
        if (bytes > largest_bytes) {
            largest = command;
            largest_bytes = bytes;
        }
    }
    if (!largest)
        return !roster->is_view && roster_forget_oldest(roster);
    cut(largest, MAX(STUB_BYTES, largest_bytes / 8));
    return true;
}

static struct roster *heaviest(const struct rosters *rosters)
{
    struct roster *found = LIST_FIRST(&rosters->all);
    struct roster *roster;

    LIST_FOREACH (roster, &rosters->all, entry) {
        if (roster->memory_bytes > found->memory_bytes)
            found = roster;
    }
    return found;
}

void memory_enforce(struct roster *roster)
{
    struct rosters *rosters = &roster->services->rosters;
    size_t limit = MAX(SESSION_BYTES, 3 * MIN(roster->output_bytes, GATEWAY_BYTES));

    while (roster->memory_bytes > limit && relieve(roster))
        continue;
    while (rosters->memory_bytes > GATEWAY_BYTES && relieve(heaviest(rosters)))
        continue;
}
