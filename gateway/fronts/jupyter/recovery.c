#include "gateway/fronts/jupyter/recovery.h"

#include "protocol/base/alloc.h"
#include "protocol/base/log.h"

#define NAME_FORMAT "{ss ss si so so}"
#define BINDING_FORMAT "{ss ss ss ss ss}"

enum {
    MAX_STORED_BINDINGS = 64 /* of one session, the oldest; each change rewrites them all */
};

static json_t *list_bindings(const struct served *served, size_t *room)
{
    json_t *list = json_array();
    const struct binding *each;

    TAILQ_FOREACH (each, &served->registry->bindings, entry) {
        if (each->served != served || *room == 0)
            continue;
        --*room;
        json_array_append_new(list, json_pack(BINDING_FORMAT, "id", each->id.text, "owner",
                                              owner_name(each->owner), "path", each->path, "name",
                                              each->name, "type", each->type));
    }
    return list;
}

void registry_store(struct registry *registry, const struct kernel *kernel)
{
    const struct session *session = kernel_session(kernel);
    size_t room = MAX_STORED_BINDINGS;
    const struct served *each;
    struct error err;

    if (session_is_ending(session))
        return;

    json_t *names = json_array();
    TAILQ_FOREACH (each, &registry->kernels, entry) {
        if (kernel_session(each->kernel) != session)
            continue;
        json_array_append_new(names, json_pack(NAME_FORMAT, "id", each->id, "kernel",
                                               kernel_id(each->kernel), "stake", each->stake,
                                               "clients", ws_clients_list(each->ws_clients),
                                               "bindings", list_bindings(each, &room)));
    }
    if (!record_keep_setting(manager_store(registry->manager), session_record(session),
                             REGISTRY_SETTING, names, &err))
        log_warning(session_id(session), "note its Jupyter clients: %s", err.message);
}

static void restore_binding(struct served *served, json_t *json)
{
    const char *id, *holder, *path, *name, *type;

    if (json_unpack(json, BINDING_FORMAT, "id", &id, "owner", &holder, "path", &path, "name", &name,
                    "type", &type) < 0)
        return;

    struct owner *owner = keyring_find_by_name(served->registry->keyring, holder);
    if (!owner)
        return;

    struct binding *binding = registry_bind(served->registry, owner, served);
    binding->id = uuid_of(id);
    alloc_replace(&binding->path, path);
    alloc_replace(&binding->name, name);
    alloc_replace(&binding->type, type);
}

static void restore_name(struct served *first_name, json_t *json)
{
    const char *id, *kernel;
    json_t *clients, *bindings;
    int stake;

    if (json_unpack(json, NAME_FORMAT, "id", &id, "kernel", &kernel, "stake", &stake, "clients",
                    &clients, "bindings", &bindings) < 0 ||
        strcmp(kernel, first_name->id) != 0)
        return;

    struct served *served =
        strcmp(id, kernel) == 0
            ? first_name
            : registry_add_name(first_name->registry, first_name->kernel, id, STAKE_NONE);
    served->stake = (enum stake)stake;
    ws_clients_expect(served->ws_clients, clients);
    for (size_t i = 0; i < json_array_size(bindings); i++)
        restore_binding(served, json_array_get(bindings, i));
}

void registry_restore(struct served *first_name)
{
    const struct record *record = session_record(kernel_session(first_name->kernel));
    const json_t *names = json_object_get(record->settings, REGISTRY_SETTING);

    for (size_t i = 0; i < json_array_size(names); i++)
        restore_name(first_name, json_array_get(names, i));
}
