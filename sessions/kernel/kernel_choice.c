/* Which of a session's kernels a request means. */

#include "protocol/base/alloc.h"
#include "sessions/kernel/kernel_state.h"
#include "sessions/kernelspec/public.h"
#include "sessions/policy/public.h"

static struct kernel *find_running(const struct kernel_set *set, const char *name)
{
    struct kernel *by_language = NULL;
    struct kernel *kernel;

    for (size_t i = 0; (kernel = kernel_set_at(set, i)); i++) {
        const struct kernelspec *spec = kernel_spec(kernel);

        if (kernel_is_leaving(kernel))
            continue;
        if (!name || strcasecmp(spec->name, name) == 0 || strcmp(kernel_id(kernel), name) == 0)
            return kernel;
        if (!by_language && catalog_speaks(spec, name))
            by_language = kernel;
    }
    return by_language;
}

char *kernel_working_directory(const struct record *record, const struct profile *profile)
{
    const json_t *env = json_object_get(record->settings, "env");
    const char *path = json_string_value(json_object_get(env, "KERNEL_WORKING_DIR"));

    if (path && home_skip_tilde(path) != path)
        return home_resolve(path);
    return path ? profile_locate(profile, path) : NULL;
}

/* Sets `*kernel`, or else `*spec_name` to what would have to be started. */
static bool resolve(const struct kernel_set *set, const char *name, struct kernel **kernel,
                    char **spec_name, struct error *err)
{
    const char *usual = record_setting(set->part->record, "kernel");
    const char *wanted = name ? name : usual;

    if (wanted && strcasecmp(wanted, "sql") == 0)
        wanted = "python";
    *kernel = find_running(set, wanted);
    if (*kernel)
        return true;

    const struct profile *profile = set->part->profile;
    *spec_name =
        wanted ? catalog_resolve(profile, wanted, usual, err) : catalog_default(profile, NULL);
    if (!*spec_name) {
        /* It is a field that is wrong, not the thing asked about. */
        err->kind = err->kind == ERROR_NOT_FOUND ? ERROR_INVALID : err->kind;
        return false;
    }
    *kernel = find_running(set, *spec_name);
    return true;
}

bool kernel_set_find(const struct kernel_set *set, const char *name, struct kernel **kernel,
                     struct error *err)
{
    AUTO_FREE char *spec_name = NULL;

    return resolve(set, name, kernel, &spec_name, err);
}

struct kernel *kernel_set_choose(struct kernel_set *set, const char *name, struct error *err)
{
    AUTO_FREE char *spec_name = NULL;
    struct kernel *kernel;

    if (!resolve(set, name, &kernel, &spec_name, err) || kernel)
        return kernel;

    AUTO_FREE char *cwd = kernel_working_directory(set->part->record, set->part->profile);
    return kernel_set_add(set, &(struct kernel_request){.spec_name = spec_name, .cwd = cwd}, err);
}
