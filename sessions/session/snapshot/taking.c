#include "sessions/session/snapshot/taking.h"

#include <stdlib.h>
#include <string.h>

#include "protocol/base/alloc.h"
#include "protocol/base/json_field.h"
#include "protocol/base/log.h"
#include "sessions/session/fork/fork.h"
#include "sessions/session/fork/steps.h"
#include "sessions/session/private.h"
#include "sessions/session/scratch.h"
#include "sessions/session/sleep/dump.h"

struct taking {
    struct operation base;
    char *name;
    struct record record; /* the snapshot's */
    struct record source; /* what a thread needs of the session's */
    char *folder;
    struct dump *dump;
    json_t *bundle; /* which lies in the session's workspace until that is copied */
    struct notebook_copy *notebook;
};

static void conclude(struct operation *operation, bool succeeded)
{
    struct taking *taking = (struct taking *)operation;
    struct error err;

    dump_cancel(taking->dump);
    notebook_copy_cancel(taking->notebook);
    if (operation->session)
        scratch_discard(operation->session, taking->bundle);
    json_decref(taking->bundle);
    if (succeeded)
        saved_tidy(operation->manager, &taking->record);
    else if (taking->record.key && !snapshot_delete(operation->manager, &taking->record, &err))
        log_warning(taking->record.id.text, "delete an incomplete snapshot: %s", err.message);
    record_clear(&taking->record);
    record_clear(&taking->source);
    free(taking->folder);
    free(taking->name);
}

static void on_notebook_copied(void *context, const struct error *failure)
{
    struct taking *taking = context;
    struct operation *operation = &taking->base;
    json_int_t bytes =
        json_integer_value(json_object_get(saved_manifest(&taking->record), "bytes"));
    struct error err;

    taking->notebook = NULL;
    if (failure)
        operation_fail(operation, failure);
    if (operation->has_failed)
        return;
    json_object_set_new(json_object_get(taking->record.settings, SNAPSHOT_SETTING), "bytes",
                        json_integer(bytes + operation->copy_tree.bytes));
    if (!snapshot_publish(operation->manager, &taking->record, &err)) {
        operation_fail(operation, &err);
        return;
    }
    audit_record(audit_on(session_record(operation->session), operation->actor), "snapshot_take",
                 json_pack("{ss}", "name", taking->name));
    operation_succeed(operation);
}

static void copy_notebook(struct operation *operation)
{
    struct taking *taking = (struct taking *)operation;
    const struct manager *manager = operation->manager;
    struct error err;

    taking->notebook =
        notebook_copy_start(manager->loop, manager->store, manager->importer, taking->source.key,
                            taking->record.key, on_notebook_copied, taking, &err);
    if (!taking->notebook)
        operation_fail(operation, &err);
}

static bool copy_files(struct operation *operation, struct error *err)
{
    const struct taking *taking = (struct taking *)operation;

    return session_files_save(operation->manager->state, &taking->source, &operation->copy_tree,
                              taking->folder, err) ||
           error_wrap(err, "copy the files");
}

/* Nobody who starts from it would look for the session's commands or checkpoints. */
static void tell_only_of_variables(json_t *untold)
{
    for (size_t i = json_array_size(untold); i-- > 0;) {
        const json_t *kind = json_object_get(json_array_get(untold, i), "kind");

        if (strcmp(json_string_value(kind), "variables") != 0)
            json_array_remove(untold, i);
    }
}

/* A snapshot has no secrets, so its kernels may not name their placeholders or their authority. */
static void leave_out_secrets(const struct session *session, const json_t *kernels)
{
    AUTO_STRINGS struct string_list variables = {0};

    sealed_secrets_set_variables(network_secrets(sandbox_network(session->sandbox)),
                                 session->profile, &variables);
    for (size_t i = 0; i < json_array_size(kernels); i++) {
        json_t *env = json_object_get(json_array_get(kernels, i), "env");

        for (size_t j = json_array_size(env); j-- > 0;) {
            if (string_list_has(&variables, json_string_value(json_array_get(env, j)) ?: ""))
                json_array_remove(env, j);
        }
    }
}

static void on_dumped(json_t *manifest, const struct error *failure, void *context)
{
    struct taking *taking = context;
    struct operation *operation = &taking->base;

    taking->dump = NULL;
    taking->bundle = json_incref(json_object_get(manifest, "scratch"));
    if (failure && failure->kind != ERROR_UNSUPPORTED) {
        struct error err = *failure;

        error_wrap(&err, "save the variables");
        operation_fail(operation, &err);
    }
    if (operation->has_failed)
        return;
    json_array_extend(operation->not_carried, json_object_get(manifest, "not_carried"));
    operation_leave_rest(operation, CONTROL_MAX_KERNELS);
    json_object_set(manifest, "not_carried", operation->not_carried);
    tell_only_of_variables(json_object_get(manifest, "untold"));
    leave_out_secrets(operation->session, json_object_get(manifest, "kernels"));
    json_object_set(taking->record.settings, SAVED_SETTING, manifest);
    operation->copy_tree.max_bytes = operation->session->limits.disk_mb * (int64_t)MIB;
    operation->copy_tree.reserve_bytes = manager_reserve_bytes(operation->manager);
    operation_work(operation, copy_files, copy_notebook);
}

static json_t *settings_for(const struct taking *taking, const struct session *session)
{
    const json_t *own = session->record.settings;

    return json_pack("{sO* sO* sO* sO* sO* sO* so s{ss ss}}", "kernel",
                     json_object_get(own, "kernel"), "profile", json_object_get(own, "profile"),
                     "limits", json_object_get(own, "limits"), "env", json_object_get(own, "env"),
                     "metadata", json_object_get(own, "metadata"), "environment",
                     json_object_get(own, "environment"), "network", session_network(session),
                     SNAPSHOT_SETTING, "name", taking->name, "session", session_id(session));
}

static void begin(struct operation *operation)
{
    struct taking *taking = (struct taking *)operation;
    struct session *session = operation->session;
    const struct record *own = session_record(session);
    struct error err;

    taking->source = (struct record){.key = own->key,
                                     .id = own->id,
                                     .owner = alloc_string(own->owner),
                                     .workspace = alloc_string(own->workspace),
                                     .settings = json_deep_copy(own->settings)};
    taking->record = (struct record){.id = uuid_new(),
                                     .owner = alloc_string(operation->actor),
                                     .settings = settings_for(taking, session)};
    taking->folder = snapshot_files_path(operation->manager, &taking->record);
    if (session->dump) {
        error_set(&err, ERROR_CONFLICT, "the session is stopping");
        operation_fail(operation, &err);
    } else if (!snapshot_insert(operation->manager, &taking->record, &err)) {
        operation_fail(operation, &err);
    } else {
        taking->dump = dump_start(session, &(struct dump_plan){taking->record.id.text,
                                                               operation->manager->save_timeout_s,
                                                               on_dumped, taking, false});
    }
}

struct operation *snapshot_take(struct session *session, const char *name, double wait_s,
                                const struct operation_caller *caller, struct error *err)
{
    if (!snapshot_check_name(name, err) ||
        !snapshot_check_room(session->manager, caller->actor, name, 0, err))
        return NULL;

    struct operation *operation =
        operation_new_even_if_bare(sizeof(struct taking), session, false, caller, err);
    if (!operation)
        return NULL;
    ((struct taking *)operation)->name = alloc_string(name);
    operation->conclude = conclude;
    operation_await_turn(operation, wait_s > 0 ? wait_s : FORK_DEFAULT_WAIT_S, begin);
    return operation;
}
