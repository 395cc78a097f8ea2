/* Which of a session's kernels a request means. */

#include "protocol/base/alloc.h"
#include "sessions/catalog.h"
#include "sessions/session.h"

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

/* Jupyter's variable, among the session's own. It counts only if it leads into a mount. */
static char *locate_working_directory(const struct session *session)
{
    const json_t *env = json_object_get(session_record(session)->settings, "env");
    const char *path = json_string_value(json_object_get(env, "KERNEL_WORKING_DIR"));

    return path ? profile_locate(session_profile(session), path) : NULL;
}

struct kernel *session_choose_kernel(struct session *session, const char *name, struct error *err)
{
    const char *usual = record_setting(session_record(session), "kernel");
    const char *wanted = name ? name : usual;

    if (wanted && strcasecmp(wanted, "sql") == 0)
        wanted = "python";

    struct kernel *kernel = find_running(session, wanted);
    if (kernel)
        return kernel;

    const struct profile *profile = session_profile(session);
    AUTO_FREE char *spec_name =
        wanted ? catalog_resolve(profile, wanted, usual, err) : catalog_default(profile, NULL);
    if (!spec_name) {
        /* It is a field that is wrong, not the thing asked about. */
        err->kind = err->kind == ERROR_NOT_FOUND ? ERROR_INVALID : err->kind;
        return NULL;
    }
    kernel = find_running(session, spec_name);
    if (kernel)
        return kernel;

    AUTO_FREE char *cwd = locate_working_directory(session);
    return session_add_kernel(session, &(struct kernel_request){.spec_name = spec_name, .cwd = cwd},
                              err);
}
