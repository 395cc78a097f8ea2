#include "gateway/cluster/holdings.h"

#include "gateway/fronts/e2b/signature.h"
#include "gateway/fronts/jupyter/registry.h"
#include "gateway/fronts/jupyter/sleepers.h"
#include "protocol/base/file.h"
#include "protocol/base/json_field.h"
#include "sessions/workspace/public.h"

static bool holds_workspace(struct manager *manager, const char *owner, const char *name)
{
    AUTO_WORKSPACE struct workspace workspace = {0};

    return named_locate(manager_workspaces(manager), owner, name, &workspace, &(struct error){0}) &&
           file_is_directory(workspace.directory);
}

/* With no fingerprint to match, a key that is held may show as a conflict. */
static bool holds_key(struct manager *manager, const char *owner, const char *key)
{
    AUTO_RECORD struct record record = {0};
    struct error err;

    return record_load_repeated(manager_store(manager), owner, &(struct idempotency){.key = key},
                                &record, &err) ||
           err.kind != ERROR_NOT_FOUND;
}

static bool holds_notebook(const struct registry *registry, const struct owner *owner,
                           const char *path)
{
    const struct binding *binding;

    TAILQ_FOREACH (binding, &registry->bindings, entry) {
        if (binding->owner == owner && strcmp(binding->path, path) == 0)
            return true;
    }

    AUTO_JSON json_t *asleep = sleepers_find_path(registry, owner, path);
    return asleep != NULL;
}

bool holdings_include(const struct cluster_setting *node, const struct http_request *question)
{
    const char *about = http_request_query(question, "about") ?: "";
    const char *name = http_request_query(question, "name");
    const struct owner *owner =
        keyring_find_by_name(&node->access->keyring, http_request_query(question, "owner") ?: "");

    if (strcmp(about, HOLDING_SIGNATURE) == 0 && http_request_query(question, "signature"))
        return signature_find_lease(node->e2b, question, &(struct error){0}) != NULL;
    if (!owner || !name)
        return false;
    if (strcmp(about, HOLDING_WORKSPACE) == 0)
        return holds_workspace(node->manager, owner->name, name);
    if (strcmp(about, HOLDING_SNAPSHOT) == 0)
        return snapshot_is_known(node->manager, owner->name, name);
    if (strcmp(about, HOLDING_KEY) == 0)
        return holds_key(node->manager, owner->name, name);
    return strcmp(about, HOLDING_NOTEBOOK) == 0 && holds_notebook(node->jupyter, owner, name);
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
