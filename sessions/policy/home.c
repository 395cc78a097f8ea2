#include "sessions/policy/home.h"

#include <string.h>

#include "protocol/base/alloc.h"
#include "protocol/base/path.h"
#include "protocol/ipc/jail_plan.h"

const char *home_skip_tilde(const char *path)
{
    bool has_tilde = path[0] == '~' && (path[1] == '/' || path[1] == '\0');

    return has_tilde ? path + 1 + strspn(path + 1, "/") : path;
}

char *home_resolve(const char *path)
{
    return path_resolve(JAIL_HOME, home_skip_tilde(path));
}

char *home_spell(const char *relative)
{
    return alloc_format("%s%s", home_skip_tilde(relative) == relative ? "" : "~/", relative);
}
