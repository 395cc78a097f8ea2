#pragma once

#include <sys/queue.h>

#include "protocol/ipc/control.h"
#include "sessions/policy/public.h"

/* One session's commands. This is what the session needs of them; fronts use command.h. */
struct command_table;
struct launch;
struct sandbox;

/* All the command tables of a gateway, which share a limit on memory. Starts as {0}. */
struct command_tables {
    LIST_HEAD(, command_table) all;
    size_t memory_bytes;
};

struct command_table_handlers {
    /* A command or its client did something, so the session is not idle. */
    void (*on_use)(void *context);
};

/* `part`, `sandbox` and the handlers are used until command_table_free. */
struct command_table *command_table_new(struct command_tables *tables,
                                        const struct part_context *part, struct sandbox *sandbox,
                                        const struct command_table_handlers *handlers,
                                        void *context);

/* Follows command_table_close. What the disk has had no room for stays in `tables` until it has. */
void command_table_free(struct command_table *table);

/* Once every session has been freed. Tries once more to store what is left. */
void command_tables_clear(struct command_tables *tables);

/* The commands of a session, running or stopped. Good until the caller returns to the loop. */
struct command_table *command_table_of(struct command_tables *tables, struct event_base *loop,
                                       struct store *store, const struct record *record,
                                       struct error *err);

/* Stores what the events so far have brought. False while the disk has no room for it. */
bool command_table_save(struct command_table *table);

/* Commands get the variables and mounts of the first kernel that is shown here. */
void command_table_meet_kernel(struct command_table *table, const struct launch *launch);

/* Acts on an event that concerns commands, and ignores any other. Returns false if it breaks the
 * protocol. */
bool command_table_take_event(struct command_table *table, const struct frame *event,
                              struct error *err);

/* The jail has gone, and every command with it. */
void command_table_lose_jail(struct command_table *table, const char *why);

/* The session is ending. Kills every command, and lets none start. */
void command_table_close(struct command_table *table, const char *why);

size_t command_table_count_running(const struct command_table *table);

/* Whether a client waits on a running command. */
bool command_table_is_awaited(const struct command_table *table);

/* For adoption. The first takes up the stored commands, the second takes an
 * EVENT_REPORT_COMMAND, and the third fails those of which the shim knew nothing. */
bool command_table_recover(struct command_table *table, struct error *err);
void command_table_confirm(struct command_table *table, const struct frame *report);
void command_table_settle(struct command_table *table);

/* Records that those of a session that cannot be adopted were killed. */
bool command_table_write_off(struct store *store, int64_t session_key, struct error *err);
