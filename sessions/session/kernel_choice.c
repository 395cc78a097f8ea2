/* Which of a session's kernels a request means. */

#include "protocol/base/alloc.h"
#include "sessions/kernelspec/catalog.h"
#include "sessions/policy/home.h"
#include "sessions/session/session.h"

static struct kernel *find_running(const struct session *session, const char *name)
{
    struct kernel *by_language = NULL;
    struct kernel *kernel;

    for (size_t i = 0; (kernel = session_kernel_at(session, i)); i++) {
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

/* Jupyter's variable, among the session's own. It counts only if it leads into a mount, or starts
 * from "~". */
static char *locate_working_directory(const struct session *session)
{
    const json_t *env = json_object_get(session_record(session)->settings, "env");
    const char *path = json_string_value(json_object_get(env, "KERNEL_WORKING_DIR"));

    if (path && home_skip_tilde(path) != path)
        return home_resolve(path);
    return path ? profile_locate(session_profile(session), path) : NULL;
}

/* Sets `*kernel`, or else `*spec_name` to what would have to be started. */
static bool resolve(const struct session *session, const char *name, struct kernel **kernel,
                    char **spec_name, struct error *err)
{
    const char *usual = record_setting(session_record(session), "kernel");
    const char *wanted = name ? name : usual;

    if (wanted && strcasecmp(wanted, "sql") == 0)
        wanted = "python";
    *kernel = find_running(session, wanted);
    if (*kernel)
        return true;

    const struct profile *profile = session_profile(session);
    *spec_name =
        wanted ? catalog_resolve(profile, wanted, usual, err) : catalog_default(profile, NULL);
    if (!*spec_name) {
        /* It is a field that is wrong, not the thing asked about. */
        err->kind = err->kind == ERROR_NOT_FOUND ? ERROR_INVALID : err->kind;
        return false;
    }
    *kernel = find_running(session, *spec_name);
    return true;
}

bool session_find_kernel(const struct session *session, const char *name, struct kernel **kernel,
                         struct error *err)
{
    AUTO_FREE char *spec_name = NULL;

    return resolve(session, name, kernel, &spec_name, err);
}

struct kernel *session_choose_kernel(struct session *session, const char *name, struct error *err)
{
    AUTO_FREE char *spec_name = NULL;
    struct kernel *kernel;

    if (!resolve(session, name, &kernel, &spec_name, err) || kernel)
        return kernel;

    AUTO_FREE char *cwd = locate_working_directory(session);
    return session_add_kernel(session, &(struct kernel_request){.spec_name = spec_name, .cwd = cwd},
                              err);
}
