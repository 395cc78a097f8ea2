#pragma once

#include "sessions/commands/command.h"
#include "sessions/commands/courier.h"
#include "sessions/commands/roster.h"

/* What the files of this folder share. */

/* How far behind the end of a stream a follower may be without a gap, whatever output_bytes is. */
#define COMMAND_WINDOW_BYTES (4 * MIB)

struct command {
    TAILQ_ENTRY(command) entry;
    struct roster *roster;
    struct command_state state;
    struct transcript *transcript;
    int64_t started_ms;
    int64_t ended_ms;
    size_t argv_bytes;
    size_t memory_bytes; /* as last counted */
    char *idempotency_key;
    uint64_t fingerprint;

    size_t input_under_way;
    bool input_closed;
    bool was_sent_kill;
    bool forgotten;
    bool is_unconfirmed; /* an earlier gateway's, which the shim has yet to report */

    TAILQ_HEAD(, follower) followers;
    struct follower *next_to_tell;
    struct timer *news;
};

struct roster {
    LIST_ENTRY(roster) entry;
    struct rosters *rosters;
    struct session *session;
    struct courier *courier;
    bool has_met_kernel;
    struct string_list env;
    TAILQ_HEAD(, command) commands; /* oldest first */
    uint32_t last_number;
    size_t memory_bytes;
};

/* Takes over what is in `state`, and joins the roster. */
struct command *command_new(struct roster *roster, struct command_state *state);

/* Tells the followers that it has gone. */
void command_free(struct command *command);

/* Returns false if the event breaks the protocol. */
bool command_take_event(struct command *command, const struct frame *event, struct error *err);

/* As command_write, without its checks. */
void command_send_input(struct command *command, struct bytes bytes, bool close);

/* Ends it at once, without waiting to hear that the signal has arrived. */
void command_kill(struct command *command, const char *error);
void command_fail(struct command *command, const char *error);

/* Forgets the oldest result that nobody follows, if there is one. */
bool roster_forget_oldest(struct roster *roster);

/* The store's list of the commands that are running or have a key. Adding one again updates it. */
void register_add(const struct command *command);
void register_remove(const struct command *command);
