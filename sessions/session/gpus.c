#include "sessions/session/gpus.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>

#include "protocol/base/alloc.h"
#include "protocol/base/fd.h"
#include "protocol/base/json_field.h"
#include "protocol/ipc/jail_gpus.h"
#include "sessions/session/private.h"

/* {"holds": [{"node", "session", "family", "shared"}]}. A family is named after its first session.
 */
#define HOLDS_FILE "gpus.json"
#define MAX_HOLDS_BYTES (64 * MIB)

struct grant {
    const struct manager *manager;
    const struct gpu_policy *policy;
    const char *id;
    const char *family;
    json_t *holds;
};

static const char *text_of(const json_t *hold, const char *key)
{
    return json_string_value(json_object_get(hold, key)) ?: "";
}

static bool has_processes(const struct manager *manager, const char *id)
{
    return manager_find_session(manager, id) || teardown_is_under_way(manager->teardowns, id);
}

static bool is_in_force(const struct grant *grant, const json_t *hold)
{
    return has_processes(grant->manager, text_of(hold, "session")) ||
           lineage_find(&grant->manager->sandboxes.lineages, text_of(hold, "family"));
}

/* The file is replaced whole, and never synced. So it is unreadable only after the host has
 * crashed, and then nothing is held. */
static bool load(struct grant *grant, const char *path, struct error *err)
{
    AUTO_JSON json_t *file = json_read_object(path, MAX_HOLDS_BYTES, err);
    json_t *hold;
    size_t i;

    if (!file && err->kind != ERROR_INVALID && err->errnum != ENOENT)
        return false;
    json_array_foreach (json_object_get(file, "holds"), i, hold) {
        if (is_in_force(grant, hold))
            json_array_append(grant->holds, hold);
    }
    return true;
}

static bool save(const struct grant *grant, const char *path, struct error *err)
{
    AUTO_JSON json_t *file = json_pack("{sO}", "holds", grant->holds);
    AUTO_FREE char *text = json_to_text(file);
    AUTO_FREE char *draft = alloc_format("%s.new", path);
    AUTO_CLOSE int fd = open(draft, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);

    if (fd < 0)
        return error_errno(err, "create %s", draft);
    return fd_write_all(fd, bytes_of(text), err) &&
           (rename(draft, path) == 0 || error_errno(err, "replace %s", path));
}

/* Whether it only keeps the GPU within this family, whose session has finished with it. */
static bool is_inherited(const struct grant *grant, const json_t *hold)
{
    return strcmp(text_of(hold, "family"), grant->family) == 0 &&
           !has_processes(grant->manager, text_of(hold, "session"));
}

/* The lower, the better a choice; SIZE_MAX if it cannot be had. */
static size_t rank(const struct grant *grant, const char *node)
{
    size_t users = 0;
    bool is_ours = false;
    json_t *hold;
    size_t i;

    json_array_foreach (grant->holds, i, hold) {
        if (strcmp(text_of(hold, "node"), node) != 0)
            continue;
        if (is_inherited(grant, hold))
            is_ours = true;
        else if (grant->policy->is_shared && json_is_true(json_object_get(hold, "shared")))
            users++;
        else
            return SIZE_MAX;
    }
    return 2 * users + !is_ours;
}

static const char *choose(const struct grant *grant, const struct string_list *chosen)
{
    const char *best = NULL;
    size_t best_rank = SIZE_MAX;
    const char *node;
    json_t *device;

    json_object_foreach (grant->policy->devices, node, device) {
        size_t own = string_list_has(chosen, node) ? SIZE_MAX : rank(grant, node);

        if (own < best_rank) {
            best = node;
            best_rank = own;
        }
    }
    return best;
}

static void add_hold(struct grant *grant, const char *node)
{
    for (size_t i = json_array_size(grant->holds); i-- > 0;) {
        const json_t *hold = json_array_get(grant->holds, i);

        if (strcmp(text_of(hold, "node"), node) == 0 && is_inherited(grant, hold))
            json_array_remove(grant->holds, i);
    }
    json_array_append_new(grant->holds,
                          json_pack("{ss ss ss sb}", "node", node, "session", grant->id, "family",
                                    grant->family, "shared", grant->policy->is_shared));
}

static const char *family_of(const struct manager *manager, const char *id)
{
    const struct lineage *lineage = lineage_find(&manager->sandboxes.lineages, id);

    while (lineage && lineage->parent)
        lineage = lineage->parent;
    return lineage ? lineage->id.text : id;
}

bool gpus_grant(const struct manager *manager, const struct gpu_policy *policy, const char *id,
                const struct session *parent, json_t **gpus, struct error *err)
{
    if (policy->count == 0)
        return true;

    AUTO_FREE char *path = alloc_format("%s/" HOLDS_FILE, manager->state->path);
    AUTO_STRINGS struct string_list chosen = {0};
    AUTO_JSON json_t *holds = json_array();
    AUTO_JSON json_t *all = json_object();
    struct grant grant = {manager, policy, id, family_of(manager, parent ? session_id(parent) : id),
                          holds};

    if (!load(&grant, path, err))
        return false;
    jail_gpus_merge(all, policy->common);
    while (chosen.count < policy->count) {
        const char *node = choose(&grant, &chosen);

        if (!node)
            return error_set(err, ERROR_UNAVAILABLE,
                             "%zu of the profile's %zu GPUs are free, and a session needs %zu: "
                             "stop a session that has one, or try again later",
                             chosen.count, json_object_size(policy->devices), policy->count);
        string_list_add(&chosen, node);
        add_hold(&grant, node);
        jail_gpus_merge(all, json_object_get(policy->devices, node));
    }
    if (!jail_gpus_check(all, err) || !save(&grant, path, err))
        return error_wrap(err, "give the session its GPUs");
    *gpus = TAKE(all);
    return true;
}
