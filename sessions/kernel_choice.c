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
        const char *language = json_string_value(json_object_get(spec->json, "language"));

        if (kernel_is_leaving(kernel))
            continue;
        if (!name || strcasecmp(spec->name, name) == 0)
            return kernel;
        if (!by_language && strcasecmp(language, name) == 0)
            by_language = kernel;
    }
    return by_language;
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

    AUTO_FREE char *spec_name = wanted
                                    ? catalog_resolve(session_profile(session), wanted, usual, err)
                                    : catalog_default(session_profile(session), NULL);
    if (!spec_name)
        return NULL;
    kernel = find_running(session, spec_name);
    return kernel
               ? kernel
               : session_add_kernel(session, &(struct kernel_request){.spec_name = spec_name}, err);
}
