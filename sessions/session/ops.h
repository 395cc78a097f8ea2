#pragma once

#include "sessions/session/fork/checkpoints.h"
#include "sessions/session/fork/fork.h"
#include "sessions/session/manager.h"
#include "sessions/session/ops/pending.h"
#include "sessions/session/ops/provide.h"
#include "sessions/store/public.h"
#include "sessions/workspace/public.h"

/* What clients do to sessions, whichever front they come through. Each operation checks that
 * `caller` may act on the session, and goes into the audit log under its name. Another owner's
 * session is an ERROR_NOT_FOUND, like one that does not exist.
 *
 * One that takes time returns a `struct pending`, or NULL if it could not begin. Cancelling that
 * only ends the wait, unless more is said here. */

struct execution_request;
struct host_answer;

/* Finding: ops/find.c. */

/* A session that a caller may see, running or stopped. Starts as {0}. */
struct found {
    const struct record *record;
    struct session *session; /* NULL if it has stopped, or is stopping */
    struct record stored;    /* behind `record`, unless the session holds that */
};

void found_clear(struct found *found);
#define AUTO_FOUND CLEANUP(found_clear)

/* The profile that it runs under or, if it has stopped, the one of `present` that it would resume
 * under. NULL if that has gone. */
const struct profile *found_profile(const struct found *found, const struct profiles *present);

bool ops_find(const struct manager *manager, const struct owner *caller, const char *id,
              struct found *found, struct error *err);

/* The caller's own session that was created with this key. */
bool ops_find_by_key(const struct manager *manager, const struct owner *caller,
                     const struct idempotency *idempotency, struct found *found, struct error *err);

/* NULL if the session has stopped, or is stopping. It may be anyone's. */
struct session *ops_running(const struct manager *manager, const char *id);

bool ops_check_caller(const struct record *record, const struct owner *caller, struct error *err);

/* Creating: ops/start.c. */

/* Comes first in a creation that bears a key. If the call is a retry, `earlier` gets the session of
 * the first call, which is then no longer provisional. If not, its `record` stays NULL. */
bool ops_find_retried(const struct manager *manager, const struct owner *caller,
                      const struct idempotency *idempotency, struct found *earlier,
                      struct error *err);

/* Comes before that where the first call has more to do than to start a kernel. It is an
 * ERROR_UNAVAILABLE while that call is still `doing` it. */
bool ops_check_prepared(const struct manager *manager, const struct owner *caller,
                        const struct idempotency *idempotency, const char *doing,
                        struct error *err);

/* Creates a session and begins to start `first`, or with NULL the request's kernel, unless
 * its image has none. A failure leaves nothing behind. */
struct session *ops_create(struct manager *manager, const struct session_request *request,
                           const struct kernel_request *first, struct error *err);

/* As ops_await_ready, for the first kernel of a provisional session, which it then confirms. The
 * session is abandoned if the kernel cannot start, or if the wait is cancelled and no retry could
 * come back for it. */
struct pending *ops_await_created(struct manager *manager, struct session *session,
                                  bool may_be_retried);

/* Waking: ops/wake.c. */

/* A session that has stopped runs again, under the present `profiles` and with the kernels that it
 * saved, if any, and `found->session` is set. It takes executions at once. After a failure it is
 * stopped as before. One that is still stopping is an ERROR_UNAVAILABLE. */
bool ops_wake(struct manager *manager, struct owner *caller, struct found *found,
              const struct profiles *profiles, struct error *err);

/* The same, and then the kernel that `name` means, as for session_choose_kernel. */
struct kernel *ops_resume(struct manager *manager, struct owner *caller, struct found *found,
                          const struct profiles *profiles, const char *name, struct error *err);

/* The same with no name, but it accepts a session whose image has no kernel. */
bool ops_resume_as_usual(struct manager *manager, struct owner *caller, struct found *found,
                         const struct profiles *profiles, struct error *err);

/* Waits until a session is no longer stopping: for its save, and for ten seconds more at most. NULL
 * if it is not stopping, or was only for idleness, which this calls off. It also waits for a
 * stopped session's environment, if that must be built again. */
struct pending *ops_await_resumable(struct manager *manager, const char *id);

/* Succeeds once its variables are back and its first kernel is ready, or after `wait_s`. The
 * outcome's `not_carried` may be NULL. */
struct pending *ops_await_awake(struct manager *manager, struct session *session, int64_t wait_s);

/* ops_wake and ops_await_awake. One that saved nothing gets its usual kernel, and says so under its
 * next cell. */
struct pending *ops_revive(struct manager *manager, struct owner *caller, struct found *found,
                           const struct profiles *profiles, struct error *err);

/* The session, which has stopped, will wake without that kernel. */
bool ops_drop_sleeping_kernel(struct manager *manager, const struct owner *caller,
                              const struct record *record, const char *kernel_id,
                              struct error *err);

/* Stopping and deleting: ops/stop.c. Each is done when the last of the session's processes has
 * gone, and its room under the caps is free. */

enum stop_kind {
    STOP_AND_SAVE,            /* see SLEEP_ASKED */
    STOP_AND_SAVE_FILES,      /* see session_sleep_without_variables */
    STOP_AND_KEEP,            /* its files and notebook, but no variables */
    STOP_AND_DELETE_IF_EMPTY, /* see session_end_keeping_files */
};

/* One that has stopped already is left as it is. */
struct pending *ops_stop(struct manager *manager, const struct owner *caller,
                         const struct record *record, enum stop_kind kind, const char *why,
                         struct error *err);

/* Running or stopped. */
struct pending *ops_delete(struct manager *manager, const struct owner *caller,
                           const struct record *record, struct error *err);

/* Kernels: ops/kernels.c. The first two act on `only`, or on all if that is NULL. */

bool ops_interrupt(struct session *session, const struct owner *caller, const struct kernel *only,
                   struct error *err);

/* Also aborts the executions that wait for them. */
bool ops_restart(struct session *session, const struct owner *caller, const struct kernel *only,
                 struct error *err);

/* The session goes on. `event` is what the audit log calls it. */
struct pending *ops_stop_kernel(struct session *session, const struct owner *caller,
                                struct kernel *kernel, const char *event, struct error *err);

enum {
    OPS_READY_WAIT_S = 30 /* jupyter_server gives up on a request after 42 s */
};

/* Succeeds once a kernel that is starting is ready, or after `wait_s` with it still starting. With
 * NULL for the kernel, it need not wait. */
struct pending *ops_await_ready(struct manager *manager, struct session *session,
                                struct kernel *kernel, int64_t wait_s);

/* Executing: ops/execute.c. `key` gets the execution's, by which to follow it. */

bool ops_execute(struct session *session, const struct owner *caller,
                 const struct execution_request *request, int64_t *key, struct error *err);

bool ops_cancel_execution(struct session *session, const struct owner *caller, int64_t key,
                          struct error *err);

/* Answers the execution's call of a host function, as host_calls_answer does. `session` is NULL if
 * it has stopped. Answers are data for the cell, and stay out of the audit log. */
bool ops_answer_call(struct session *session, const struct owner *caller, int64_t key, int64_t id,
                     const struct host_answer *answer, struct error *err);

/* For a provisional session that was created for this execution alone. A failure deletes it, and
 * otherwise ops_end_once must follow. */
bool ops_execute_once(struct session *session, const struct owner *caller,
                      const struct execution_request *request, int64_t *key, struct error *err);

struct once {
    struct manager *manager;
    struct uuid id;
    int64_t key;
    bool may_be_retried;
    bool keeps_files;
};

/* The call is over: it `is_complete`, or its client has left. The session is deleted, unless the
 * client may come back to retry, or for files that the code wrote. It then stops once complete. */
void ops_end_once(const struct once *once, bool is_complete);

/* Forks, checkpoints and pauses: ops/fork.c. The headers of fork/ say what each does. */

/* Cancelling discards the fork, since nobody knows of it. */
struct pending *ops_fork(struct manager *manager, struct session *parent,
                         const struct owner *caller, const struct fork_request *request,
                         struct error *err);
struct pending *ops_checkpoint(struct session *session, const struct owner *caller,
                               const char *name, double wait_s, struct error *err);
struct pending *ops_roll_back(struct manager *manager, struct session *session,
                              const struct owner *caller, const char *name, struct error *err);
struct pending *ops_pause(struct session *session, const struct owner *caller, bool paused,
                          struct error *err);

/* Snapshots: ops/snapshots.c, but for the first. Each token has its own names, an admin's too. */

struct pending *ops_snapshot(struct session *session, const struct owner *caller, const char *name,
                             double wait_s, struct error *err);

/* `snapshot` comes from snapshot_find, for the request's owner, and supplies what the request
 * leaves out. It succeeds once the variables are back. Cancelling deletes the session. `plan` and
 * `building` are as for ops_provide. */
struct pending *ops_create_from_snapshot(struct manager *manager, const struct record *snapshot,
                                         const struct session_request *request,
                                         struct provide_plan plan, struct pending **building,
                                         struct error *err);

bool ops_delete_snapshot(struct manager *manager, const struct owner *caller, const char *name,
                         struct error *err);

/* The network: ops/network.c. `wish` is as for session_set_network. */

struct pending *ops_set_network(struct session *session, const struct owner *caller, json_t *wish,
                                struct error *err);

/* Files: ops/files.c. Whoever found the workspace has checked the caller. */

struct pending *ops_file_task(const struct workspace *workspace, const struct file_request *request,
                              struct error *err);

/* The caller's own named workspace. An ERROR_CONFLICT while a running session uses it. */
bool ops_delete_workspace(const struct manager *manager, const struct owner *caller,
                          const char *name, struct error *err);

struct file_change {
    const char *method; /* the one that /v1 has for it */
    const char *path;
    const char *to;        /* NULL unless it is a move */
    const char *workspace; /* NULL unless it is a named one */
};

/* Only records that the change was asked for. */
void ops_audit_file_change(struct audit_subject subject, struct file_change change);

/* Amending: ops/amend.c. */

/* Changes the limits that `limits` names, and merges `metadata` into the session's, where null
 * removes a key. Either may be NULL. The session may be running, paused or stopped, and stays so.
 * A limit below what is in use is an ERROR_CONFLICT. An ERROR_UNAVAILABLE from this call means that
 * the session is still stopping: see ops_await_resumable. */
struct pending *ops_amend(struct manager *manager, const struct owner *caller,
                          const struct found *found, json_t *limits, json_t *metadata,
                          struct error *err);
