#include "gateway/cluster/holdings.h"

#include "gateway/fronts/e2b/lease.h"
#include "gateway/fronts/e2b/signature.h"
#include "gateway/fronts/jupyter/registry.h"
#include "gateway/fronts/jupyter/sleepers.h"
#include "gateway/fronts/jupyter/workspace_choice.h"
#include "protocol/base/alloc.h"
#include "protocol/base/json_field.h"
#include "sessions/workspace/public.h"

static const struct served *find_served(const struct registry *registry, const char *id)
{
    const struct served *served = id_index_find(&registry->kernels_by_id, id);
    const struct binding *binding = TAILQ_FIRST(&registry->bindings);

    while (!served && binding && strcmp(binding->id.text, id) != 0)
        binding = TAILQ_NEXT(binding, entry);
    return served ?: binding ? binding->served : NULL;
}

char *holdings_subject_of_id(const struct cluster_setting *node, const char *id)
{
    char *subject = moves_subject_of(node->manager, id);
    const struct served *served = subject ? NULL : find_served(node->jupyter, id);

    if (subject || served)
        return subject
                   ?: moves_subject_of(node->manager, session_id(kernel_session(served->kernel)));

    AUTO_ROWS struct rows rows =
        store_read(manager_store(node->manager),
                   SQL("SELECT sessions.id FROM aliases JOIN sessions ON key = session "
                       "WHERE aliases.id = ?",
                       SQL_TEXT(id)));
    return rows_next(&rows) ? moves_subject_of(node->manager, rows_text(&rows, 0)) : NULL;
}

bool holdings_include_id(const struct cluster_setting *node, const struct http_request *question)
{
    const char *id = http_request_query(question, "id");
    AUTO_FREE char *subject = id ? holdings_subject_of_id(node, id) : NULL;

    return subject != NULL;
}

static char *subject_of_notebook(const struct cluster_setting *node, const struct owner *owner,
                                 const char *path)
{
    const struct binding *binding;

    TAILQ_FOREACH (binding, &node->jupyter->bindings, entry) {
        if (binding->owner == owner && strcmp(binding->path, path) == 0)
            return holdings_subject_of_id(node, binding->id.text);
    }

    AUTO_JSON json_t *asleep = sleepers_find_path(node->jupyter, owner, path);
    const char *id = json_string_value(json_object_get(asleep, "id"));

    if (id)
        return holdings_subject_of_id(node, id);
    return workspace_choice_holds(node->jupyter, owner, WORKSPACE_CHOICE_DEFAULT, path)
               ? alloc_format("%s/" WORKSPACE_CHOICE_DEFAULT, owner->name)
               : NULL;
}

char *holdings_subject_of_name(const struct cluster_setting *node, const char *about,
                               const char *owner_name, const char *name,
                               const struct http_request *request)
{
    const struct owner *owner = keyring_find_by_name(&node->access->keyring, owner_name ?: "");
    AUTO_RECORD struct record record = {0};
    struct error err;

    if (strcmp(about, HOLDING_SIGNATURE) == 0 && http_request_query(request, "signature")) {
        const struct lease *lease = signature_find_lease(node->e2b, request, &err);

        return lease ? moves_subject_of(node->manager, lease->id.text) : NULL;
    }
    if (!owner || !name)
        return NULL;
    if (strcmp(about, HOLDING_NOTEBOOK) == 0)
        return subject_of_notebook(node, owner, name);
    if (strcmp(about, HOLDING_WORKSPACE) == 0)
        return named_has(manager_workspaces(node->manager), owner_name, name, ".")
                   ? alloc_format("%s/%s", owner_name, name)
                   : NULL;

    /* A key's record is read before its fingerprint is found to differ. */
    if (strcmp(about, HOLDING_KEY) == 0)
        record_load_repeated(manager_store(node->manager), owner_name,
                             &(struct idempotency){.key = name}, &record, &err);
    else if (strcmp(about, HOLDING_SNAPSHOT) == 0)
        snapshot_find(node->manager, owner_name, name, &record, &err);
    return record.key ? moves_subject_of(node->manager, record.id.text) : NULL;
}

bool holdings_include(const struct cluster_setting *node, const struct http_request *question)
{
    const char *about = http_request_query(question, "about") ?: "";
    const char *owner = http_request_query(question, "owner");
    const char *name = http_request_query(question, "name");

    /* One that is still being made counts too. */
    if (strcmp(about, HOLDING_SNAPSHOT) == 0)
        return owner && name && snapshot_is_known(node->manager, owner, name);

    AUTO_FREE char *subject = holdings_subject_of_name(node, about, owner, name, question);
    return subject != NULL;
}

struct key_history holdings_note_key(const struct cluster_setting *node,
                                     const struct http_request *question)
{
    const char *owner = http_request_query(question, "owner");
    const char *key = http_request_query(question, "name");

    if (!owner || !key || !http_request_query(question, HOLDING_ONCE))
        return (struct key_history){0};
    return asked_keys_note(manager_store(node->manager), owner, key);
}
