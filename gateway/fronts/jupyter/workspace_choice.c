#include "gateway/fronts/jupyter/workspace_choice.h"

#include "protocol/base/alloc.h"
#include "protocol/base/path.h"

static const char *read_choice(const struct http_request *request, const char *header,
                               const char *parameter)
{
    const char *value =
        http_request_header(request, header) ?: http_request_query(request, parameter);

    return value && value[0] ? value : NULL;
}

const char *workspace_choice_named(const struct http_request *request)
{
    return read_choice(request, "Cellblock-Workspace", "workspace");
}

const char *workspace_choice_profile(const struct http_request *request)
{
    return read_choice(request, "Cellblock-Profile", "profile");
}

const char *workspace_choice_session(const struct http_request *request)
{
    return read_choice(request, "Cellblock-Session", "session");
}

const char *workspace_choice_name(const struct http_request *request)
{
    return workspace_choice_named(request) ?: WORKSPACE_CHOICE_DEFAULT;
}

/* Each session has its own copy of a cow mount, so here the host's folder shows, read-only. */
static void add_mounts(const struct profile *profile, struct jail_mounts *mounts)
{
    for (size_t i = 0; i < profile->mounts.count; i++) {
        const struct jail_mount *mount = &profile->mounts.items[i];

        jail_mounts_add(mounts, mount->kind == JAIL_MOUNT_COW ? JAIL_MOUNT_READ_ONLY : mount->kind,
                        mount->host, mount->jail);
    }
}

static bool open_sessions(const struct registry *registry, const struct call *call,
                          struct workspace *workspace, struct error *err)
{
    AUTO_FOUND struct found found = {0};

    if (!ops_find(registry->manager, call->caller, workspace_choice_session(call->request), &found,
                  err))
        return false;
    *workspace = workspace_of(manager_workspaces(registry->manager), found.record,
                              found_profile(&found, registry->options->profiles));
    return true;
}

bool workspace_choice_open(const struct registry *registry, const struct call *call,
                           struct workspace *workspace, struct error *err)
{
    if (workspace_choice_session(call->request))
        return open_sessions(registry, call, workspace, err);

    struct workspaces *host = manager_workspaces(registry->manager);
    const char *name = workspace_choice_name(call->request);
    const struct profile *profile = owner_choose_profile(
        call->caller, registry->options->profiles, workspace_choice_profile(call->request), err);

    if (!profile || !named_locate(host, call->caller->name, name, workspace, err))
        return false;
    workspace->limit_bytes = profile->limits.disk_mb * (int64_t)MIB;
    add_mounts(profile, &workspace->mounts);

    /* Work on one that a rollback holds waits its turn, where named_create would refuse. */
    return named_has(host, call->caller->name, name, ".") ||
           named_create(host, call->caller->name, name, &(bool){false}, err);
}

char *workspace_choice_document(const char *path, const char *name)
{
    const char *slash = strrchr(path, '/');
    const char *last = slash ? slash + 1 : path;

    if (name && name[0] && uuid_is_valid(last))
        return alloc_format("%.*s%s", (int)(last - path), path, name);
    return alloc_string(path);
}

bool workspace_choice_holds(const struct registry *registry, const struct owner *owner,
                            const char *workspace, const char *document)
{
    struct workspaces *host = manager_workspaces(registry->manager);
    AUTO_FREE char *place = path_resolve(JAIL_HOME, document + strspn(document, "/"));
    const char *rest = path_beneath(JAIL_HOME, place);

    if (!rest || !rest[0])
        return false;

    AUTO_FREE char *top = alloc_substring(rest + 1, strcspn(rest + 1, "/"));
    const struct profile *profile =
        owner_choose_profile(owner, registry->options->profiles, NULL, &(struct error){0});

    return named_has(host, owner_name(owner), workspace,
                     workspace_is_mounted(profile, place) ? "." : top);
}

const char *workspace_choice_for_kernel(const struct call *call, const char *document)
{
    if (workspace_choice_named(call->request) ||
        (document &&
         workspace_choice_holds(call->front, call->caller, WORKSPACE_CHOICE_DEFAULT, document)))
        return workspace_choice_name(call->request);
    return NULL;
}

bool workspace_choice_is_notebook(const char *path)
{
    return path && bytes_ends_with(bytes_of(path), ".ipynb");
}
