#pragma once

#include <sys/queue.h>

#include "protocol/base/error.h"
#include "protocol/base/members.h"
#include "protocol/base/string_list.h"
#include "protocol/base/uuid.h"
#include "sessions/commands/transcript.h"
#include "sessions/store/public.h"

/* A program that runs in a session's jail, and afterwards its result. Its session owns it, so a
 * pointer is good until the caller returns to the loop, or for as long as the caller watches it.
 * No function here calls a watcher or frees a command: that happens from the loop. */
struct command;
struct command_table;

enum {
    COMMAND_MAX_REMEMBERED = 256, /* in a session, running or not; the oldest result makes room */
    COMMAND_MAX_WRITE_BYTES = 1024 * 1024,
};

struct window {
    uint16_t rows;
    uint16_t columns;
};

/* Zeros are the defaults. */
struct command_request {
    const char *actor;              /* for the audit log: the name of the token that asks */
    const char *shell_text;         /* for bash -c, or else */
    const struct string_list *argv; /* a program on PATH; with neither, a terminal runs bash */
    const char *cwd;                /* in the jail, or relative to the workspace */
    const struct string_list *env;  /* NAME=VALUE, on top of the first kernel's */
    struct bytes input;             /* at most COMMAND_MAX_WRITE_BYTES */
    bool keep_input_open;           /* as a terminal's always is */
    struct window terminal;         /* zeros for pipes */
    double timeout_s;               /* up to the profile's ceiling */
    bool in_background;             /* its default time limit is then jupyter_timeout_s */
    struct idempotency idempotency;
};

/* The table must be a running session's. Fails for a bad request or a full session. A program that
 * cannot be run ends as "failed". A repeated idempotency key gives the first command instead, for
 * as long as that is remembered. */
struct command *command_start(struct command_table *table, const struct command_request *request,
                              struct error *err);

/* Among all those of a session that may have stopped: see command_table_of. */
struct command *command_find(struct command_table *table, const char *id, struct error *err);

/* The oldest whose number is above `number`, or NULL. Numbers start at 1. It never reads the store,
 * so unless the table came from command_table_of, it may pass over those of the session's earlier
 * runs. */
struct command *command_after(const struct command_table *table, uint32_t number);

enum command_status {
    COMMAND_RUNNING,
    COMMAND_EXITED,
    COMMAND_KILLED, /* by a signal, or with its jail or session */
    COMMAND_TIMEOUT,
    COMMAND_FAILED, /* it never ran */
};

const char *command_status_name(enum command_status status);

struct command_state {
    struct uuid id;
    uint32_t number;
    struct string_list argv;
    bool on_terminal;
    double timeout_s; /* 0 for none */
    int64_t created_us;
    uint32_t pid; /* in the jail; 0 until it is known */
    enum command_status status;
    int exit_code; /* once it has exited */
    int signal;    /* once it has been killed or has timed out */
    char *error;   /* why it failed or was ended, where more can be said than the above; or NULL */
};

const struct command_state *command_state(const struct command *command);
bool command_is_running(const struct command *command);

/* Of one that is running or watched, or has just come from command_start or command_find. */
const struct transcript *command_transcript(const struct command *command);

/* As transcript_is_truncated, for any command. */
bool command_is_truncated(const struct command *command);

/* So far, if it is running. */
int64_t command_duration_ms(const struct command *command);

/* Whether command_write may be called. Watchers are told when this turns true. */
bool command_wants_input(const struct command *command);

/* Each is an ERROR_CONFLICT once the command has ended. */

/* Also fails if its input has been closed. */
bool command_check_input(const struct command *command, struct error *err);

/* At most COMMAND_MAX_WRITE_BYTES. With `close`, the input ends; a terminal is sent Ctrl-D. */
bool command_write(struct command *command, struct bytes bytes, bool close, struct error *err);

/* For a writer that has to wait its turn: moves from `pending` as much as there is room for. Once
 * all has gone, and if `*closes`, it ends the input and clears that. `closes` may be NULL. */
bool command_offer(struct command *command, struct buffer *pending, bool *closes,
                   struct error *err);

/* To its process group. */
bool command_signal(struct command *command, int signal, struct error *err);
bool command_resize(struct command *command, struct window window, struct error *err);

/* Kills it if it runs, with all that it has started. It can no longer be found, and on_gone
 * follows. */
void command_forget(struct command *command);

/* Lives in whatever waits on a command. Set the first three members, and zero the rest. While a
 * running command has one, its session is not idle. A callback may call any function here. */
struct command_watcher {
    /* There may be new output, room for input, a pid or an end. Also soon after watching. */
    void (*on_change)(void *context);

    /* The command has ended and is about to be freed. The watcher has been removed. */
    void (*on_gone)(const struct command *command, void *context);
    void *context;
    struct command *command; /* while it watches */
    TAILQ_ENTRY(command_watcher) entry;
};

void command_watch(struct command *command, struct command_watcher *watcher);

/* Accepts one that watches nothing. */
void command_unwatch(struct command_watcher *watcher);
