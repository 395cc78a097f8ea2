#include "sessions/session/fork/rollback.h"

#include <stdlib.h>

#include "protocol/base/alloc.h"
#include "protocol/base/log.h"
#include "sessions/kernel/public.h"
#include "sessions/session/fork/checkpoints.h"
#include "sessions/session/fork/fork.h"
#include "sessions/session/fork/restoration.h"
#include "sessions/session/fork/steps.h"
#include "sessions/session/private.h"
#include "sessions/store/public.h"
#include "sessions/workspace/public.h"

/* Its steps: hold the workspace, write the marker, end the kernel's process, put the files back,
 * and start a process from the seed. No execution is sent until the marker has gone, so the next
 * gateway can take the steps after the marker again. */
struct rollback {
    struct operation base;
    struct checkpoint *checkpoint;
    struct restoration *restoration;
    bool holds_starter;
    struct timer *exited;
    struct observer observer;

    LIST_ENTRY(rollback) entry; /* from rollbacks_recover to rollbacks_resume */
    bool is_listed;
};

struct rollbacks {
    struct manager *manager;
    struct string_list *folders;
    LIST_HEAD(, rollback) waiting;
};

static void delist(struct rollback *rollback)
{
    if (rollback->is_listed)
        LIST_REMOVE(rollback, entry);
    rollback->is_listed = false;
}

/* A caller that hears of a failure can try again. With none, nobody may meet the mixture. */
static void settle_files(struct operation *operation, struct restoration *restoration)
{
    bool is_midway = restoration->has_marker && !restoration->has_files;

    if (is_midway && (!operation->session || !operation->caller.done)) {
        if (operation->session)
            session_end(operation->session, "its rollback could not be finished");
        restoration_finish_alone(restoration);
        return;
    }
    if (is_midway)
        error_wrap(&operation->failure, "only some files are back, and no variables; the "
                                        "checkpoint is kept, so roll back again");
    if (restoration->has_files && restoration->hold)
        restoration_publish(restoration);
    restoration_end(restoration);
}

static void conclude(struct operation *operation, bool succeeded)
{
    struct rollback *rollback = (struct rollback *)operation;

    delist(rollback);
    observer_remove(&rollback->observer);
    if (!succeeded && operation->session && !operation->caller.done)
        log_warning(session_id(operation->session), "roll back: %s", operation->failure.message);
    if (rollback->restoration)
        settle_files(operation, rollback->restoration);
    if (rollback->holds_starter && operation->kernel)
        starter_release(kernel_starter(operation->kernel), -1, NULL);
    timer_free(rollback->exited);
    checkpoint_release(rollback->checkpoint, operation_sandbox(operation));
}

static void on_revival(enum kernel_change change, void *context)
{
    struct rollback *rollback = context;
    struct operation *operation = &rollback->base;
    const struct death *death = operation->kernel ? kernel_death(operation->kernel) : NULL;
    struct error err;

    if (change == KERNEL_READY) {
        json_array_extend(operation->not_carried, rollback->checkpoint->not_carried);
        operation_leave_rest(operation, 1);
        audit_record(audit_on(session_record(operation->session), operation->actor),
                     "checkpoint_roll_back", json_pack("{ss}", "name", rollback->checkpoint->name));
        operation_succeed(operation);
        return;
    }
    error_set(&err, ERROR_CONFLICT, "the files were rolled back, but the variables are gone: %s",
              death ? death->text : "the kernel was stopped");
    operation_fail(operation, &err);
}

static void revive(struct operation *operation)
{
    struct rollback *rollback = (struct rollback *)operation;
    struct error err;

    restoration_publish(rollback->restoration);

    int seed_socket =
        seed_order(operation->session->sandbox, rollback->checkpoint->seed, NULL, false, &err);
    if (seed_socket < 0) {
        error_wrap(&err, "the files were rolled back");
        operation_fail(operation, &err);
        return;
    }
    rollback->holds_starter = false;
    rollback->observer = (struct observer){.on_change = on_revival, .context = rollback};
    kernel_observe(operation->kernel, &rollback->observer);
    starter_release(kernel_starter(operation->kernel), seed_socket, "checkpoint");
    timer_free(TAKE(rollback->exited));
}

static bool copy_files(struct operation *operation, struct error *err)
{
    return restoration_copy(((struct rollback *)operation)->restoration, err);
}

static void on_exited(void *context)
{
    struct rollback *rollback = context;
    struct operation *operation = &rollback->base;

    if (operation->has_failed || operation->is_working)
        return;
    if (rollback->restoration->has_files)
        revive(operation);
    else
        operation_work(operation, copy_files, revive);
}

static void end_process(struct operation *operation)
{
    struct rollback *rollback = (struct rollback *)operation;

    rollback->holds_starter = true;
    rollback->exited = timer_new(operation->manager->loop, on_exited, rollback);
    starter_hold(kernel_starter(operation->kernel), rollback->exited);
    kernel_replace(operation->kernel);
}

static bool write_marker(struct operation *operation, struct error *err)
{
    return restoration_write_marker(((struct rollback *)operation)->restoration, err);
}

static bool check_alone(const struct manager *manager, const struct session *session,
                        struct error *err)
{
    const struct record *own = session_record(session);

    return !own->workspace || manager_count_users(manager, own->owner, own->workspace) <= 1 ||
           error_set(err, ERROR_CONFLICT, "another session is using the workspace \"%s\"",
                     own->workspace);
}

static void begin(struct operation *operation)
{
    struct rollback *rollback = (struct rollback *)operation;
    const struct record *record = session_record(operation->session);
    struct error err;

    if (!check_alone(operation->manager, operation->session, &err) ||
        !hold_check_record(operation->manager->workspaces, record, &err)) {
        operation_fail(operation, &err);
        return;
    }
    rollback->restoration =
        restoration_new(operation->manager, record, rollback->checkpoint, operation->actor);
    operation_work(operation, write_marker, end_process);
}

static struct rollback *rollback_new(struct session *session, struct checkpoint *checkpoint,
                                     bool even_if_paused, const struct operation_caller *caller,
                                     struct error *err)
{
    struct rollback *rollback =
        (struct rollback *)operation_new(sizeof(*rollback), session, even_if_paused, caller, err);

    if (!rollback)
        return NULL;
    rollback->checkpoint = checkpoint_retain(checkpoint);
    rollback->base.conclude = conclude;
    rollback->base.barrier.is_impatient = true;
    return rollback;
}

struct operation *checkpoint_roll_back(struct manager *manager, struct session *session,
                                       const char *name, const struct operation_caller *caller,
                                       struct error *err)
{
    struct checkpoint *checkpoint = checkpoints_find(session, name, err);
    struct rollback *rollback = checkpoint && check_alone(manager, session, err)
                                    ? rollback_new(session, checkpoint, false, caller, err)
                                    : NULL;

    if (!rollback)
        return NULL;
    runner_abort_waiting(session_runner(session), rollback->base.kernel, 0);
    operation_await_turn(&rollback->base, FORK_DEFAULT_WAIT_S, begin);
    return &rollback->base;
}

static struct checkpoint *find_listed(const char *id, const char *folder, void *context)
{
    const struct rollbacks *rollbacks = context;
    const struct session *session = manager_find_session(rollbacks->manager, id);

    return session ? checkpoints_find_folder(session, folder) : NULL;
}

static void take_up(struct restoration *restoration, void *context)
{
    struct rollbacks *rollbacks = context;
    struct session *session = manager_find_session(rollbacks->manager, restoration->record.id.text);
    struct operation_caller nobody = {.actor = restoration->actor};
    struct rollback *rollback =
        session ? rollback_new(session, restoration->checkpoint, true, &nobody, &(struct error){0})
                : NULL;

    string_list_add(rollbacks->folders, restoration->checkpoint->folder.text);
    if (!rollback) {
        restoration_finish_alone(restoration);
        return;
    }
    log_info(session_id(session), "finishing its rollback to %s", restoration->checkpoint->name);
    rollback->restoration = restoration;
    rollback->holds_starter = rollback->is_listed = true;
    LIST_INSERT_HEAD(&rollbacks->waiting, rollback, entry);
    starter_hold(kernel_starter(rollback->base.kernel), NULL);
    operation_go_first(&rollback->base);
}

struct rollbacks *rollbacks_recover(struct manager *manager, struct string_list *folders)
{
    struct rollbacks *rollbacks = alloc_zeroed(sizeof(*rollbacks));

    *rollbacks = (struct rollbacks){.manager = manager, .folders = folders};
    restorations_recover(manager, &(struct restoration_session){find_listed, take_up, rollbacks});
    return rollbacks;
}

void rollbacks_resume(struct rollbacks *rollbacks)
{
    for (struct rollback *rollback; (rollback = LIST_FIRST(&rollbacks->waiting));) {
        delist(rollback);
        if (!rollback->base.has_failed)
            end_process(&rollback->base);
    }
    free(rollbacks);
}
