#include "host/layout.h"

#include <limits.h>
#include <pwd.h>
#include <stdlib.h>
#include <unistd.h>

#include "protocol/base/alloc.h"
#include "protocol/base/file.h"
#include "protocol/base/path.h"
#include "protocol/base/string_list.h"

char *layout_program(void)
{
    char path[PATH_MAX];
    ssize_t len = readlink("/proc/self/exe", path, sizeof(path));
    struct bytes found = {path, len > 0 ? (size_t)len : 0};

    /* An upgrade replaces the file under a running gateway. */
    if (bytes_ends_with(found, " (deleted)"))
        found.len -= strlen(" (deleted)");
    return found.len > 0 ? alloc_substring(found.data, found.len) : NULL;
}

char *layout_helper(const char *name)
{
    AUTO_FREE char *program = layout_program();
    AUTO_FREE char *directory = path_parent(program ? program : "/usr/bin/cellblock");
    AUTO_FREE char *built = path_resolve(directory, "libexec");
    AUTO_FREE char *installed = path_resolve(directory, "../libexec/cellblock");

    return path_resolve(file_is_directory(built) ? built : installed, name);
}

static const char *setting(const char *variable)
{
    const char *value = getenv(variable);

    return value && value[0] ? value : NULL;
}

char *layout_user_directory(const char *variable, const char *fallback)
{
    if (setting(variable))
        return layout_absolute(setting(variable));
    if (setting("HOME"))
        return path_resolve(setting("HOME"), fallback);

    const struct passwd *user = getpwuid(geteuid());
    return path_resolve(user ? user->pw_dir : "/", fallback);
}

char *layout_jupyter_data(void)
{
    AUTO_FREE char *data = layout_user_directory("XDG_DATA_HOME", ".local/share");

    if (setting("JUPYTER_DATA_DIR"))
        return layout_absolute(setting("JUPYTER_DATA_DIR"));
    return path_resolve(data, "jupyter");
}

char *layout_find_on_path(const char *program)
{
    AUTO_STRINGS struct string_list search = {0};

    string_list_split(&search, getenv("PATH"), ':');
    for (size_t i = 0; i < search.count; i++) {
        AUTO_FREE char *candidate = path_resolve(search.items[i], program);

        if (search.items[i][0] == '/' && access(candidate, X_OK) == 0)
            return TAKE(candidate);
    }
    return NULL;
}

char *layout_absolute(const char *path)
{
    AUTO_FREE char *working = getcwd(NULL, 0);

    return path_resolve(working ? working : "/", path);
}
