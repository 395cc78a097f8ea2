#pragma once

#include <sys/queue.h>

#include "protocol/ipc/control.h"

/* One session's commands. This is what the session needs of them; fronts use command.h. */
struct roster;
struct launch;
struct record;
struct services;
struct session;
struct store;

/* All the rosters of a gateway, which share a limit on memory. Starts as {0}. */
struct rosters {
    LIST_HEAD(, roster) all;
    size_t memory_bytes;
};

struct roster *roster_new(struct session *session);

/* Follows roster_close. What the disk has had no room for stays in `rosters` until it has. */
void roster_free(struct roster *roster);

/* Once every session has been freed. Tries once more to store what is left. */
void rosters_clear(struct rosters *rosters);

/* The commands of a session, running or stopped. Good until the caller returns to the loop. */
struct roster *roster_of(struct services *services, const struct record *record, struct error *err);

/* Stores what the events so far have brought. False while the disk has no room for it. */
bool roster_save(struct roster *roster);

/* Commands get the variables and mounts of the first kernel that is shown here. */
void roster_meet_kernel(struct roster *roster, const struct launch *launch);

/* Acts on an event that concerns commands, and ignores any other. Returns false if it breaks the
 * protocol. */
bool roster_take_event(struct roster *roster, const struct frame *event, struct error *err);

/* The jail has gone, and every command with it. */
void roster_lose_jail(struct roster *roster, const char *why);

/* The session is ending. Kills every command. */
void roster_close(struct roster *roster, const char *why);

/* Whether a client waits on a running command. */
bool roster_is_awaited(const struct roster *roster);

/* For adoption. The first takes up the stored commands, the second takes an
 * EVENT_REPORT_COMMAND, and the third fails those of which the shim knew nothing. */
bool roster_inherit(struct roster *roster, struct error *err);
void roster_confirm(struct roster *roster, const struct frame *report);
void roster_settle(struct roster *roster);

/* Records that those of a session that cannot be adopted were killed. */
bool roster_write_off(struct store *store, int64_t session_key, struct error *err);
