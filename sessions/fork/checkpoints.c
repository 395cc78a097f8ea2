#include "sessions/fork/checkpoints.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdlib.h>

#include "protocol/base/alloc.h"
#include "protocol/base/clock.h"
#include "protocol/base/file.h"
#include "protocol/base/log.h"
#include "protocol/base/tree.h"
#include "protocol/base/worker.h"
#include "sessions/audit/audit.h"
#include "sessions/fork/fork.h"
#include "sessions/fork/seed.h"
#include "sessions/fork/steps.h"
#include "sessions/session_internal.h"
#include "sessions/starter.h"

#define STORED_FORMAT "{ss ss ss s[II] sI sI sO}"

struct checkpoint {
    TAILQ_ENTRY(checkpoint) entry;
    size_t references; /* the list's, and each roll-back's */
    struct services *services;
    char *name;
    struct uuid seed;
    char *directory;
    struct timespec taken_at;
    int64_t created_us;
    int64_t bytes;
    json_t *not_carried;
};

struct checkpoints {
    TAILQ_HEAD(, checkpoint) all;
};

/* Takes or rolls back to `checkpoint`. */
struct visit {
    struct operation base;
    struct checkpoint *checkpoint;
    struct timer *exited;
    struct observer observer;
};

static void remove_directory(void *path)
{
    struct error err;

    if (!tree_remove(AT_FDCWD, path, &err))
        log_warning(NULL, "remove a checkpoint: %s", err.message);
    free(path);
}

/* `session` is NULL if its jail is ending, and the seed with it. */
static void release(struct checkpoint *checkpoint, struct session *session)
{
    if (--checkpoint->references > 0)
        return;
    if (session && checkpoint->seed.text[0])
        seed_end(session, checkpoint->seed);
    workers_run(checkpoint->services->copiers, remove_directory, NULL, checkpoint->directory);
    json_decref(checkpoint->not_carried);
    free(checkpoint->name);
    free(checkpoint);
}

static struct checkpoint *find(const struct session *session, const char *name, struct error *err)
{
    struct checkpoint *checkpoint;

    TAILQ_FOREACH (checkpoint, &session_checkpoints(session)->all, entry) {
        if (strcmp(checkpoint->name, name) == 0)
            return checkpoint;
    }
    error_set(err, ERROR_NOT_FOUND, "the session has no checkpoint \"%.*s\"",
              CHECKPOINT_MAX_NAME_BYTES, name);
    return NULL;
}

bool checkpoint_delete(struct session *session, const char *name, struct error *err)
{
    struct checkpoint *checkpoint = find(session, name, err);

    if (!checkpoint)
        return false;
    TAILQ_REMOVE(&session_checkpoints(session)->all, checkpoint, entry);
    release(checkpoint, session);
    session_note(session);
    return true;
}

static void conclude(struct operation *operation, bool succeeded)
{
    struct visit *visit = (struct visit *)operation;

    observer_remove(&visit->observer);
    if (visit->exited && operation->kernel)
        starter_release(kernel_starter(operation->kernel), -1, NULL);
    timer_free(visit->exited);
    release(visit->checkpoint, operation->session);
}

static void record(const struct visit *visit, const char *event)
{
    audit_record(audit_on(visit->base.session, visit->base.actor), event,
                 json_pack("{ss}", "name", visit->checkpoint->name));
}

static void keep(struct operation *operation)
{
    struct visit *visit = (struct visit *)operation;
    struct checkpoint *checkpoint = visit->checkpoint;

    checkpoint_delete(operation->session, checkpoint->name, &(struct error){0});
    checkpoint->references++;
    checkpoint->seed = operation->seed;
    checkpoint->created_us = clock_wall_us();
    checkpoint->bytes = operation->mirror.bytes;
    checkpoint->not_carried = json_incref(operation->not_carried);
    TAILQ_INSERT_TAIL(&session_checkpoints(operation->session)->all, checkpoint, entry);
    operation_hand_seed_over(operation);
    record(visit, "checkpoint_take");
    operation_succeed(operation);
}

static void save_files(struct operation *operation)
{
    struct checkpoint *checkpoint = ((struct visit *)operation)->checkpoint;
    AUTO_FREE char *workspace =
        record_workspace_path(session_record(operation->session), operation->services->state);

    checkpoint->taken_at = mirror_now();
    operation_copy(operation, workspace, checkpoint->directory, keep);
}

static void begin_taking(struct operation *operation)
{
    const struct checkpoint *checkpoint = ((struct visit *)operation)->checkpoint;
    const struct checkpoint *other;
    size_t others = 0;
    struct error err;

    operation->mirror.max_bytes = session_limits(operation->session)->disk_mb * (int64_t)MIB;
    TAILQ_FOREACH (other, &session_checkpoints(operation->session)->all, entry) {
        if (strcmp(other->name, checkpoint->name) != 0) {
            others++;
            operation->mirror.max_bytes -= other->bytes;
        }
    }
    if (others == CHECKPOINTS_MAX)
        error_set(&err, ERROR_CONFLICT, "a session has at most %d checkpoints", CHECKPOINTS_MAX);
    if (others < CHECKPOINTS_MAX && file_make_directories(checkpoint->directory, 0700, &err))
        operation_sow(operation, save_files);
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
            ? operation_new(sizeof(struct visit), session, false, caller, err)
            : NULL;
    struct error refusal;

    if (!operation)
        return NULL;

    struct checkpoint *checkpoint = alloc_zeroed(sizeof(*checkpoint));
    checkpoint->references = 1;
    checkpoint->services = operation->services;
    checkpoint->name = alloc_string(name);
    checkpoint->directory =
        alloc_format("%s/checkpoints/%s", operation->services->state->path, uuid_new().text);
    ((struct visit *)operation)->checkpoint = checkpoint;
    operation->conclude = conclude;
    if (seed_is_possible(operation->kernel, &refusal))
        operation_await_turn(operation, wait_s > 0 ? wait_s : FORK_DEFAULT_WAIT_S, begin_taking);
    else
        operation_fail(operation, &refusal);
    return operation;
}

static void on_revival(enum kernel_change change, void *context)
{
    struct visit *visit = context;
    const struct death *death = visit->base.kernel ? kernel_death(visit->base.kernel) : NULL;
    struct error err;

    if (change == KERNEL_READY) {
        json_array_extend(visit->base.not_carried, visit->checkpoint->not_carried);
        record(visit, "checkpoint_roll_back");
        operation_succeed(&visit->base);
        return;
    }
    error_set(&err, ERROR_CONFLICT, "the files were rolled back, but the variables are gone: %s",
              death ? death->text : "the kernel was stopped");
    operation_fail(&visit->base, &err);
}

static void revive(struct operation *operation)
{
    struct visit *visit = (struct visit *)operation;
    struct error err;
    int cord = seed_order(operation->session, visit->checkpoint->seed, NULL, false, &err);

    if (cord < 0) {
        operation_fail(operation, &err);
        return;
    }
    timer_free(TAKE(visit->exited));
    visit->observer = (struct observer){.on_change = on_revival, .context = visit};
    kernel_observe(operation->kernel, &visit->observer);
    starter_release(kernel_starter(operation->kernel), cord, "checkpoint");
}

static void restore_files(void *context)
{
    struct visit *visit = context;
    struct operation *operation = &visit->base;

    if (operation->has_failed || operation->is_working)
        return;

    AUTO_FREE char *workspace =
        record_workspace_path(session_record(operation->session), operation->services->state);
    operation->mirror.max_bytes = INT64_MAX;
    operation->mirror.is_unreserved = true;
    operation->mirror.equal_at = visit->checkpoint->taken_at;
    operation_copy(operation, visit->checkpoint->directory, workspace, revive);
}

static void begin_rolling_back(struct operation *operation)
{
    struct visit *visit = (struct visit *)operation;

    visit->exited = timer_new(operation->services->loop, restore_files, visit);
    starter_hold(kernel_starter(operation->kernel), visit->exited);
    kernel_replace(operation->kernel);
}

struct operation *checkpoint_roll_back(struct manager *manager, struct session *session,
                                       const char *name, const struct operation_caller *caller,
                                       struct error *err)
{
    const struct record *own = session_record(session);
    struct checkpoint *checkpoint = find(session, name, err);

    if (checkpoint && own->workspace &&
        manager_count_users(manager, own->owner, own->workspace) > 1) {
        error_set(err, ERROR_CONFLICT, "another session is using the workspace \"%s\"",
                  own->workspace);
        return NULL;
    }

    struct operation *operation =
        checkpoint ? operation_new(sizeof(struct visit), session, false, caller, err) : NULL;
    if (!operation)
        return NULL;
    checkpoint->references++;
    ((struct visit *)operation)->checkpoint = checkpoint;
    operation->conclude = conclude;
    runner_abort_waiting(session_runner(session), operation->kernel, 0);
    operation->barrier.is_impatient = true;
    operation_await_turn(operation, FORK_DEFAULT_WAIT_S, begin_rolling_back);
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
    const struct checkpoint *checkpoint = find(session, name, &(struct error){0});

    return checkpoint ? describe(checkpoint) : NULL;
}

json_t *checkpoints_list(const struct session *session)
{
    json_t *list = json_array();
    const struct checkpoint *checkpoint;

    TAILQ_FOREACH (checkpoint, &session_checkpoints(session)->all, entry)
        json_array_append_new(list, describe(checkpoint));
    return list;
}

struct checkpoints *checkpoints_new(void)
{
    struct checkpoints *checkpoints = alloc_zeroed(sizeof(*checkpoints));

    TAILQ_INIT(&checkpoints->all);
    return checkpoints;
}

void checkpoints_free(struct checkpoints *checkpoints)
{
    struct checkpoint *next;

    for (struct checkpoint *each = TAILQ_FIRST(&checkpoints->all); each; each = next) {
        next = TAILQ_NEXT(each, entry);
        release(each, NULL);
    }
    free(checkpoints);
}

json_t *checkpoints_to_json(const struct checkpoints *checkpoints)
{
    json_t *list = json_array();
    const struct checkpoint *each;

    TAILQ_FOREACH (each, &checkpoints->all, entry) {
        json_array_append_new(
            list, json_pack(STORED_FORMAT, "name", each->name, "seed", each->seed.text, "folder",
                            strrchr(each->directory, '/') + 1, "taken_at",
                            (json_int_t)each->taken_at.tv_sec, (json_int_t)each->taken_at.tv_nsec,
                            "created", (json_int_t)each->created_us, "bytes",
                            (json_int_t)each->bytes, "not_carried", each->not_carried));
    }
    return list;
}

static void inherit(struct session *session, json_t *json)
{
    const char *name, *seed, *folder;
    json_int_t seconds, nanoseconds, created_us, bytes;
    json_t *not_carried = NULL;

    if (json_unpack(json, STORED_FORMAT, "name", &name, "seed", &seed, "folder", &folder,
                    "taken_at", &seconds, &nanoseconds, "created", &created_us, "bytes", &bytes,
                    "not_carried", &not_carried) < 0 ||
        !uuid_is_valid(folder)) {
        json_decref(not_carried);
        return;
    }

    struct services *services = session_services(session);
    struct checkpoint *checkpoint = alloc_zeroed(sizeof(*checkpoint));
    *checkpoint = (struct checkpoint){
        .references = 1,
        .services = services,
        .name = alloc_string(name),
        .directory = alloc_format("%s/checkpoints/%s", services->state->path, folder),
        .taken_at = {seconds, nanoseconds},
        .created_us = created_us,
        .bytes = bytes,
        .not_carried = not_carried};
    checkpoint->seed = uuid_of(seed);
    TAILQ_INSERT_TAIL(&session_checkpoints(session)->all, checkpoint, entry);
}

void checkpoints_inherit(struct session *session, const json_t *list)
{
    for (size_t i = 0; i < json_array_size(list); i++)
        inherit(session, json_array_get(list, i));
}

static bool is_in_use(const struct manager *manager, const char *folder)
{
    const struct checkpoint *each;

    for (size_t i = 0; i < manager_session_count(manager); i++) {
        TAILQ_FOREACH (each, &session_checkpoints(manager_session_at(manager, i))->all, entry) {
            if (strcmp(strrchr(each->directory, '/') + 1, folder) == 0)
                return true;
        }
    }
    return false;
}

void checkpoints_sweep(struct services *services, const struct manager *manager)
{
    AUTO_FREE char *parent = alloc_format("%s/checkpoints", services->state->path);
    AUTO_FREE struct dirent **entries = NULL;
    int count = scandir(parent, &entries, NULL, NULL);

    for (int i = 0; i < count; i++) {
        if (uuid_is_valid(entries[i]->d_name) && !is_in_use(manager, entries[i]->d_name))
            workers_run(services->copiers, remove_directory, NULL,
                        alloc_format("%s/%s", parent, entries[i]->d_name));
        free(entries[i]);
    }
}
