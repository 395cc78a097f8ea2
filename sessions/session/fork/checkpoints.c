#include "sessions/session/fork/checkpoints.h"

#include <dirent.h>
#include <stdlib.h>

#include "protocol/base/alloc.h"
#include "protocol/base/clock.h"
#include "protocol/base/file.h"
#include "sessions/kernel/public.h"
#include "sessions/notebook/public.h"
#include "sessions/session/fork/checkpoint.h"
#include "sessions/session/fork/fork.h"
#include "sessions/session/fork/steps.h"
#include "sessions/session/private.h"
#include "sessions/session/recovery/stored.h"
#include "sessions/store/public.h"

enum {
    SLACK_BYTES = 1 << 20 /* of hidden files, which are not worth giving up the sharing for */
};

struct taking {
    struct operation base;
    struct checkpoint *checkpoint;
    json_t *paid; /* the layers of the session's other checkpoints */
};

struct checkpoint *checkpoints_find(const struct session *session, const char *name,
                                    struct error *err)
{
    struct checkpoint *checkpoint;

    TAILQ_FOREACH (checkpoint, &session->checkpoints, entry) {
        if (strcmp(checkpoint->name, name) == 0)
            return checkpoint;
    }
    error_set(err, ERROR_NOT_FOUND, "the session has no checkpoint \"%.*s\"",
              CHECKPOINT_MAX_NAME_BYTES, name);
    return NULL;
}

struct checkpoint *checkpoints_find_folder(const struct session *session, const char *folder)
{
    struct checkpoint *checkpoint = TAILQ_FIRST(&session->checkpoints);

    while (checkpoint && strcmp(checkpoint->folder.text, folder) != 0)
        checkpoint = TAILQ_NEXT(checkpoint, entry);
    return checkpoint;
}

/* Here and in `keep`, the store hears of it before the files go, or the next gateway could offer a
 * checkpoint that has lost some. */
bool checkpoint_delete(struct session *session, const char *name, struct error *err)
{
    struct checkpoint *checkpoint = checkpoints_find(session, name, err);

    if (!checkpoint)
        return false;
    TAILQ_REMOVE(&session->checkpoints, checkpoint, entry);
    stored_session_save(session);
    checkpoint_release(checkpoint, session->sandbox);
    return true;
}

static void conclude(struct operation *operation, bool succeeded)
{
    json_decref(((struct taking *)operation)->paid);
    checkpoint_release(((struct taking *)operation)->checkpoint, operation_sandbox(operation));
}

static void keep(struct operation *operation)
{
    struct session *session = operation->session;
    struct checkpoint *checkpoint = ((struct taking *)operation)->checkpoint;
    struct checkpoint *replaced = checkpoints_find(session, checkpoint->name, &(struct error){0});
    struct error err;

    if (!state_log_mark(operation->manager->store, session_record(session)->key,
                        kernel_spec(operation->kernel)->name, checkpoint->folder.text, &err)) {
        operation_fail(operation, &err);
        return;
    }
    checkpoint_retain(checkpoint);
    checkpoint->seed = operation->seed;
    checkpoint->created_us = clock_wall_us();
    checkpoint->not_carried = json_incref(operation->not_carried);
    if (replaced)
        TAILQ_REMOVE(&session->checkpoints, replaced, entry);
    TAILQ_INSERT_TAIL(&session->checkpoints, checkpoint, entry);
    operation_hand_seed_over(operation);
    if (replaced)
        checkpoint_release(replaced, session->sandbox);
    audit_record(audit_on(session_record(session), operation->actor), "checkpoint_take",
                 json_pack("{ss}", "name", checkpoint->name));
    operation_succeed(operation);
}

static bool copy_files(struct operation *operation, struct error *err)
{
    const struct taking *taking = (struct taking *)operation;
    struct checkpoint *checkpoint = taking->checkpoint;

    file_source_weigh(&operation->source);
    file_source_inspect(&operation->source);
    return kept_files_take(&checkpoint->files, operation->manager->state, &operation->source.files,
                           checkpoint->directory, taking->paid, &operation->copy_tree, err);
}

static void save_files(struct operation *operation)
{
    operation_open_files(operation);
    operation_work(operation, copy_files, keep);
}

/* They count as the layers that they share, or else as plain copies, if that is less: a layer may
 * hold files that none of them has any more. Returns how many there are. */
static size_t charge_others(struct taking *taking)
{
    struct operation *operation = &taking->base;
    const struct checkpoint *other;
    int64_t live_bytes = 0;
    size_t others = 0;

    taking->paid = json_object();
    operation->copy_tree.max_bytes = session_limits(operation->session)->disk_mb * (int64_t)MIB;
    TAILQ_FOREACH (other, &operation->session->checkpoints, entry) {
        if (strcmp(other->name, taking->checkpoint->name) != 0) {
            others++;
            operation->copy_tree.max_bytes -= other->files.plain_bytes;
            live_bytes += other->files.live_bytes;
            json_object_update(taking->paid, other->files.layers);
        }
    }

    int64_t shared_bytes = kept_files_add_up(taking->paid);
    if (shared_bytes <= live_bytes + SLACK_BYTES) {
        operation->copy_tree.max_bytes -= shared_bytes;
    } else {
        operation->copy_tree.max_bytes -= live_bytes;
        json_object_clear(taking->paid);
    }
    return others;
}

static void begin_taking(struct operation *operation)
{
    const struct checkpoint *checkpoint = ((struct taking *)operation)->checkpoint;
    size_t others = charge_others((struct taking *)operation);
    struct error err;

    if (others == CHECKPOINTS_MAX)
        error_set(&err, ERROR_CONFLICT, "a session has at most %d checkpoints", CHECKPOINTS_MAX);
    if (others < CHECKPOINTS_MAX && file_make_directories(checkpoint->directory, 0700, &err))
        operation_make_seed(operation, save_files);
    else
        operation_fail(operation, &err);
}

static bool check_name(const char *name, struct error *err)
{
    return (strlen(name) <= CHECKPOINT_MAX_NAME_BYTES && kernelspec_name_is_valid(name)) ||
           error_set(err, ERROR_INVALID,
                     "a checkpoint's \"name\" has up to %d letters, digits, '.', '_' and '-'",
                     CHECKPOINT_MAX_NAME_BYTES);
}

struct operation *checkpoint_take(struct session *session, const char *name, double wait_s,
                                  const struct operation_caller *caller, struct error *err)
{
    struct operation *operation =
        fork_is_allowed(session, err) && check_name(name, err)
            ? operation_new(sizeof(struct taking), session, false, caller, err)
            : NULL;
    struct error refusal;

    if (!operation)
        return NULL;

    ((struct taking *)operation)->checkpoint =
        checkpoint_new(operation->manager, session_owner(session), name);
    operation->conclude = conclude;
    if (seed_is_possible(operation->kernel, &refusal))
        operation_await_turn(operation, wait_s > 0 ? wait_s : FORK_DEFAULT_WAIT_S, begin_taking);
    else
        operation_fail(operation, &refusal);
    return operation;
}

static json_t *describe(const struct checkpoint *checkpoint)
{
    return json_pack("{ss ss sO}", "name", checkpoint->name, "created_at",
                     clock_format(checkpoint->created_us).text, "not_carried",
                     checkpoint->not_carried);
}

json_t *checkpoint_describe(const struct session *session, const char *name)
{
    const struct checkpoint *checkpoint = checkpoints_find(session, name, &(struct error){0});

    return checkpoint ? describe(checkpoint) : NULL;
}

json_t *checkpoints_list(const struct session *session)
{
    json_t *list = json_array();
    const struct checkpoint *checkpoint;

    TAILQ_FOREACH (checkpoint, &session->checkpoints, entry)
        json_array_append_new(list, describe(checkpoint));
    return list;
}

static bool is_in_use(const struct manager *manager, const char *folder)
{
    for (struct session *session = NULL; (session = manager_next_session(manager, session));) {
        if (checkpoints_find_folder(session, folder))
            return true;
    }
    return false;
}

void checkpoints_sweep(struct manager *manager, const struct string_list *spared)
{
    AUTO_FREE char *parent = checkpoint_parent_directory(manager);
    AUTO_FREE struct dirent **entries = NULL;
    int count = scandir(parent, &entries, NULL, NULL);

    for (int i = 0; i < count; i++) {
        const char *name = entries[i]->d_name;

        if (uuid_is_valid(name) && !is_in_use(manager, name) && !string_list_has(spared, name))
            checkpoint_remove_folder(manager, "", name);
        free(entries[i]);
    }
}
