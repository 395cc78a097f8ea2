#include "gateway/fronts/jupyter/sleepers.h"

#include <string.h>

#include "gateway/fronts/common/later.h"
#include "gateway/fronts/jupyter/parking.h"
#include "gateway/fronts/jupyter/recovery.h"
#include "gateway/http/response.h"
#include "protocol/base/clock.h"
#include "protocol/base/json_field.h"
#include "protocol/base/log.h"

enum {
    MAX_LISTED = 100 /* sessions; clients ask for the lists every few seconds */
};

void sleeper_clear(struct sleeper *sleeper)
{
    found_clear(&sleeper->found);
}

static const char *text_of(const json_t *object, const char *key)
{
    return json_string_value(json_object_get(object, key)) ?: "";
}

static json_t *names_of(const struct record *record)
{
    return json_object_get(record->settings, REGISTRY_SETTING);
}

static bool erase_ids(struct store *store, const struct record *record, struct error *err)
{
    return store_write(store, SQL("DELETE FROM aliases WHERE session = ?", SQL_INT(record->key)),
                       err);
}

static bool note_id(struct store *store, const struct record *record, const char *id,
                    bool is_listed, struct error *err)
{
    return store_write(
        store,
        SQL("INSERT OR REPLACE INTO aliases (id, session, is_listed) VALUES (?, ?, ?)",
            SQL_TEXT(id), SQL_INT(record->key), SQL_INT(is_listed)),
        err);
}

static bool is_jupyters(const json_t *name)
{
    return json_integer_value(json_object_get(name, "stake")) != STAKE_KERNEL ||
           json_array_size(json_object_get(name, "bindings")) > 0;
}

static bool note_ids(struct store *store, const struct session *session, struct error *err)
{
    const struct record *record = session_record(session);
    const struct kernel *kernel;
    json_t *name, *binding;
    size_t i, j;

    if (!erase_ids(store, record, err))
        return false;
    for (i = 0; (kernel = session_kernel_at(session, i)); i++) {
        if (!note_id(store, record, kernel_id(kernel), false, err))
            return false;
    }
    json_array_foreach (names_of(record), i, name) {
        if (!note_id(store, record, text_of(name, "id"), is_jupyters(name), err))
            return false;
        json_array_foreach (json_object_get(name, "bindings"), j, binding) {
            if (!note_id(store, record, text_of(binding, "id"), false, err))
                return false;
        }
    }
    return true;
}

void sleepers_note(struct registry *registry, const struct session *session)
{
    struct store *store = manager_store(registry->manager);
    struct error err;

    if (!store_begin(store, &err) || !store_finish(store, note_ids(store, session, &err), &err))
        log_warning(session_id(session), "note its kernels' ids: %s", err.message);
}

void sleepers_forget(struct registry *registry, const struct session *session)
{
    erase_ids(manager_store(registry->manager), session_record(session), &(struct error){0});
}

static bool find_session(const struct registry *registry, const struct owner *caller,
                         const char *id, struct found *found)
{
    AUTO_ROWS struct rows rows =
        store_read(manager_store(registry->manager),
                   SQL("SELECT sessions.id FROM aliases JOIN sessions ON key = session "
                       "WHERE aliases.id = ?",
                       SQL_TEXT(id)));

    return rows_next(&rows) &&
           ops_find(registry->manager, caller, rows_text(&rows, 0), found, &(struct error){0});
}

static bool take_name(struct sleeper *sleeper, json_t *name)
{
    sleeper->name = name;
    sleeper->id = text_of(name, "id");
    sleeper->kernel = saved_kernel(sleeper->found.record, text_of(name, "kernel"));
    return sleeper->kernel != NULL;
}

bool sleeper_find_kernel(const struct registry *registry, const struct owner *caller,
                         const char *id, struct sleeper *sleeper)
{
    json_t *name;
    size_t i;

    if (!find_session(registry, caller, id, &sleeper->found) || sleeper->found.session)
        return false;
    json_array_foreach (names_of(sleeper->found.record), i, name) {
        if (strcmp(text_of(name, "id"), id) == 0)
            return take_name(sleeper, name);
    }
    sleeper->kernel = saved_kernel(sleeper->found.record, id);
    sleeper->id = text_of(sleeper->kernel, "id");
    return sleeper->kernel != NULL;
}

bool sleeper_find_binding(const struct registry *registry, const struct owner *caller,
                          const char *id, struct sleeper *sleeper)
{
    json_t *name;
    size_t i, j;

    if (!find_session(registry, caller, id, &sleeper->found) || sleeper->found.session)
        return false;
    json_array_foreach (names_of(sleeper->found.record), i, name) {
        json_array_foreach (json_object_get(name, "bindings"), j, sleeper->binding) {
            if (strcmp(text_of(sleeper->binding, "id"), id) == 0)
                return owner_may_see(caller, text_of(sleeper->binding, "owner")) &&
                       take_name(sleeper, name);
        }
    }
    return false;
}

json_t *sleeper_model(const struct sleeper *sleeper)
{
    const struct record *record = sleeper->found.record;

    return json_pack("{ss ss ss ss si s{ss ss ss? so}}", "id", sleeper->id, "name",
                     text_of(sleeper->kernel, "spec"), "last_activity",
                     clock_format(record->last_activity_us).text, "execution_state", "idle",
                     "connections", 0, "cellblock", "session_id", record->id.text, "owner",
                     record->owner, "profile", record_setting(record, "profile"), "saved",
                     saved_model(record));
}

json_t *sleeper_binding_model(const struct sleeper *sleeper)
{
    const json_t *binding = sleeper->binding;

    return binding_model_of(text_of(binding, "id"), text_of(binding, "path"),
                            text_of(binding, "name"), text_of(binding, "type"),
                            sleeper_model(sleeper));
}

static void list_of_one(struct sleeper *sleeper, const struct owner *caller, json_t *kernels,
                        json_t *bindings)
{
    json_t *name;
    size_t i, j;

    json_array_foreach (names_of(sleeper->found.record), i, name) {
        if (!is_jupyters(name) || !take_name(sleeper, name))
            continue;
        if (kernels)
            json_array_append_new(kernels, sleeper_model(sleeper));
        json_array_foreach (json_object_get(name, "bindings"), j, sleeper->binding) {
            if (bindings && strcmp(text_of(sleeper->binding, "owner"), owner_name(caller)) == 0)
                json_array_append_new(bindings, sleeper_binding_model(sleeper));
        }
    }
}

static void list(const struct registry *registry, const struct owner *caller, json_t *kernels,
                 json_t *bindings)
{
    AUTO_ROWS struct rows rows = store_read(
        manager_store(registry->manager),
        SQL("SELECT DISTINCT sessions.id FROM aliases CROSS JOIN sessions ON key = session "
            "WHERE is_listed AND owner = ? AND NOT deleted ORDER BY aliases.rowid DESC LIMIT ?",
            SQL_TEXT(owner_name(caller)), SQL_INT(MAX_LISTED)));

    while (rows_next(&rows)) {
        AUTO_SLEEPER struct sleeper sleeper = {0};

        if (ops_find(registry->manager, NULL, rows_text(&rows, 0), &sleeper.found,
                     &(struct error){0}) &&
            !sleeper.found.session)
            list_of_one(&sleeper, caller, kernels, bindings);
    }
}

void sleepers_list_kernels(const struct registry *registry, const struct owner *caller,
                           json_t *models)
{
    list(registry, caller, models, NULL);
}

void sleepers_list_bindings(const struct registry *registry, const struct owner *caller,
                            json_t *models)
{
    list(registry, caller, NULL, models);
}

json_t *sleepers_find_path(const struct registry *registry, const struct owner *caller,
                           const char *path)
{
    AUTO_JSON json_t *models = json_array();
    json_t *model;
    size_t i;

    list(registry, caller, NULL, models);
    json_array_foreach (models, i, model) {
        if (strcmp(text_of(model, "path"), path) == 0)
            return json_incref(model);
    }
    return NULL;
}

bool sleepers_wake(const struct call *call, const char *id,
                   bool (*again)(const struct call *call, struct error *err), bool *is_handled,
                   struct error *err)
{
    const struct registry *registry = call->front;
    AUTO_SLEEPER struct sleeper kernel = {0};
    AUTO_SLEEPER struct sleeper binding = {0};
    struct found *found = &kernel.found;

    if (!sleeper_find_kernel(registry, call->caller, id, &kernel) && !found->session) {
        if (!sleeper_find_binding(registry, call->caller, id, &binding))
            return true;
        found = &binding.found;
    }
    if (!ops_check_caller(found->record, call->caller, &(struct error){0}))
        return true;
    *is_handled = later_answer(call, ops_await_resumable(registry->manager, found->record->id.text),
                               (struct later){.again = again});
    return !*is_handled &&
           ops_wake(registry->manager, call->caller, found, registry->options->profiles, err);
}

static bool drop_name(struct store *store, const struct sleeper *sleeper, struct error *err)
{
    json_t *names = names_of(sleeper->found.record);

    for (size_t i = 0; i < json_array_size(names); i++) {
        if (json_array_get(names, i) == sleeper->name)
            json_array_remove(names, i);
    }
    return record_save_settings(store, sleeper->found.record, err);
}

bool sleeper_delete(const struct call *call, const struct sleeper *sleeper,
                    bool (*again)(const struct call *call, struct error *err), struct error *err)
{
    struct registry *registry = call->front;
    struct store *store = manager_store(registry->manager);
    const struct record *record = sleeper->found.record;
    struct uuid id = uuid_of(sleeper->id);
    struct uuid kernel = uuid_of(text_of(sleeper->kernel, "id"));

    if (later_answer(call, ops_await_resumable(registry->manager, record->id.text),
                     (struct later){.again = again}))
        return true;
    if (strcmp(id.text, kernel.text) != 0
            ? !drop_name(store, sleeper, err)
            : !ops_drop_sleeping_kernel(registry->manager, call->caller, record, kernel.text, err))
        return false;
    store_write(store, SQL("DELETE FROM aliases WHERE id = ?", SQL_TEXT(id.text)), err);
    ws_clients_free(parking_take(registry, id.text));
    http_respond_empty(call->request, 204);
    return true;
}
