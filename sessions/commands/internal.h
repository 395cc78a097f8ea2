#pragma once

#include "sessions/commands/command.h"
#include "sessions/commands/command_table.h"
#include "sessions/commands/send_queue.h"
#include "sessions/commands/stored_output.h"

/* What the files of this folder share. */

/* How far behind the end of a stream a watcher may be without a gap, whatever output_bytes is. */
#define COMMAND_WINDOW_BYTES (4 * MIB)

struct command {
    TAILQ_ENTRY(command) entry;
    struct command_table *table;
    struct command_state state;
    struct transcript *transcript;
    int64_t started_ms;
    int64_t ended_ms;
    size_t argv_bytes;
    size_t kept_bytes; /* these two as last counted */
    size_t memory_bytes;
    char *idempotency_key;
    uint64_t fingerprint;

    struct stored_output stored;
    bool has_changed; /* in more than its output, since it was last stored */
    bool is_unloaded; /* it has ended, and its transcript is empty: see memory_load */
    struct stored_summary unloaded;
    int64_t used_ms;

    size_t input_under_way;
    bool input_closed;
    bool was_sent_kill;
    bool forgotten;
    bool is_unconfirmed; /* an earlier gateway's, which the shim has yet to report */

    TAILQ_HEAD(, command_watcher) watchers;
    struct command_watcher *next_to_tell;
    struct timer *news;
};

struct command_table {
    LIST_ENTRY(command_table) entry;
    struct command_tables *tables;
    struct event_base *loop;
    struct store *store;
    int64_t session_key; /* 0 until it has been filled from the store */
    size_t output_bytes;
    TAILQ_HEAD(, command) commands; /* oldest first */
    uint32_t last_number;
    size_t kept_bytes;
    size_t memory_bytes;

    /* Once the session has stopped these are NULL, and no command is running. */
    const struct part_context *part;
    struct sandbox *sandbox;
    struct send_queue *send_queue;

    const struct command_table_handlers *handlers;
    void *context;
    bool is_closed;
    bool has_met_kernel;
    struct string_list env;

    struct timer *review; /* saves, unloads, and frees a command table that is done with */
    uint32_t *forgotten;  /* the numbers that the store has yet to lose */
    size_t forgotten_count;
    int64_t surplus_from_ms; /* when output past the limit may next be stored */
    bool is_behind;          /* the last save left something for the next */
    bool has_warned;
    bool is_view;          /* of a stopped session's record, which no cut in memory changes */
    bool is_outdated;      /* a view whose session has run since */
    int64_t kept_until_ms; /* without a session */
};

static inline void command_table_note_use(const struct command_table *table)
{
    table->handlers->on_use(table->context);
}

/* Takes over what is in `state`, and joins the command table. */
struct command *command_new(struct command_table *table, struct command_state *state,
                            size_t output_bytes);

/* Each tells the watchers that it has gone. */
void command_dismiss_watchers(struct command *command);
void command_free(struct command *command);

/* Returns false if the event breaks the protocol. */
bool command_take_event(struct command *command, const struct frame *event, struct error *err);

/* As command_write, without its checks. */
void command_send_input(struct command *command, struct bytes bytes, bool close);

/* Ends it at once, without waiting to hear that the signal has arrived. */
void command_kill(struct command *command, const char *error);
void command_fail(struct command *command, const char *error);

/* Forgets the oldest result that nobody follows, if there is one. */
bool command_table_forget_oldest(struct command_table *table);

/* Takes up the commands of the session's earlier runs, if that is still to do. */
bool command_table_fill(struct command_table *table, struct error *err);

/* Fills an empty command table that has its key. A failure leaves it empty. */
bool command_table_load(struct command_table *table, bool may_be_running, struct error *err);

bool command_is_saved(const struct command *command);
void command_table_save_soon(struct command_table *table);

/* The next save deletes that command. */
void command_table_delete_later(struct command_table *table, uint32_t number);

/* For retention, which counts a stopped session's output. */
bool command_table_store_size(struct store *store, int64_t session_key, struct error *err);
