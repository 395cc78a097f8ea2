#pragma once

#include "sessions/kernel/public.h"
#include "sessions/policy/public.h"
#include "sessions/sandbox/public.h"
#include "sessions/store/public.h"

/* One jail, one workspace, and the kernels that share them. */
struct session;
struct command_table;

const char *session_id(const struct session *session);
const char *session_owner(const struct session *session);
const struct record *session_record(const struct session *session);
struct store *session_store(const struct session *session);
struct runner *session_runner(const struct session *session); /* see executions/runner.h */
const struct profile *session_profile(const struct session *session);
struct profile *session_share_profile(const struct session *session); /* to retain it */
const struct limits *session_limits(const struct session *session);

/* New objects, made from memory alone. Usage is {"cpu_s", "memory_mb", "disk_mb", "pids"} as last
 * measured; enforcement says "hard", "soft" or "none" for memory_mb, cpus, pids and disk_mb. */
json_t *session_usage(const struct session *session);
json_t *session_enforcement(const struct session *session);

/* A new {"allow": [...]}. */
json_t *session_network(const struct session *session);

/* Replaces the rules with those of `wish`, an {"allow": [...]}, for the token named `actor`.
 * `change`, which may be NULL, is done once they are in force and the connections that they refuse
 * are closed; never from within this call. */
bool session_set_network(struct session *session, json_t *wish, const char *actor,
                         struct network_change *change, struct error *err);

struct sandbox *session_sandbox(const struct session *session);
struct kernel_set *session_kernels(const struct session *session);
struct session *kernel_session(const struct kernel *kernel);

/* Short for kernel_set_add, kernel_set_choose, kernel_set_find and kernel_set_at. */
struct kernel *session_add_kernel(struct session *session, const struct kernel_request *request,
                                  struct error *err);
struct kernel *session_choose_kernel(struct session *session, const char *name, struct error *err);
bool session_find_kernel(const struct session *session, const char *name, struct kernel **kernel,
                         struct error *err);
struct kernel *session_kernel_at(const struct session *session, size_t index);

/* For command_start and command_after. */
struct command_table *session_commands(const struct session *session);

/* The session is in use, which puts off its idle culling. */
void session_touch(struct session *session);

/* The client for which it was made has left. Unless it is used again, it counts as idle sooner. */
void session_shorten_idle_time(struct session *session);

/* Each connected client holds the session, which by default spares it from idle culling. */
void session_hold(struct session *session);
void session_let_go(struct session *session);

/* Stops the kernels, and then, from the loop, frees the session. Its record and its workspace stay,
 * and say `why`. */
void session_end(struct session *session, const char *why);

/* The same, for a session that is worth keeping only for its files. If its own workspace has none
 * once its processes have gone, it is deleted. */
void session_end_keeping_files(struct session *session, const char *why);

/* As session_end, but the record goes at once, and the workspace too unless it is a named one. */
bool session_delete(struct session *session, const char *why, struct error *err);

/* Ends what `is_provisional` in its request began. */
void session_confirm(struct session *session);

/* For one whose start has come to nothing: deletes it if it is provisional, and else ends it. */
void session_abandon(struct session *session, const char *why);

bool session_is_ending(const struct session *session);

/* For one that is ending: whether it is going to sleep, and so can come back with its kernels. */
bool session_will_wake(const struct session *session);

/* Whether it is going to sleep or waking, so that nothing of a client's may be sent to its kernels.
 * SESSION_EVENT_READY follows, unless it ends. */
bool session_holds_code_back(const struct session *session);

/* See session/fork/pause.h. The second is an ERROR_CONFLICT for one that is paused. */
bool session_is_paused(const struct session *session);
bool session_check_awake(const struct session *session, struct error *err);
