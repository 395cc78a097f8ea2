#include "sessions/kernelspec/installation.h"

#include <fcntl.h>
#include <glob.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "protocol/base/alloc.h"
#include "protocol/base/fd.h"
#include "protocol/base/file.h"
#include "protocol/base/path.h"
#include "sessions/kernelspec/interpreter.h"
#include "sessions/kernelspec/prefix.h"

/* Libraries from the user's home are moved here, to keep them out of the jail's own home. */
#define USER_LIBRARIES "/run/user-libraries"

enum {
    MAX_SHEBANG_BYTES = 256,
    MAX_INTERPRETERS = 4, /* a script's interpreter may be a script too */
    MAX_VERSION_BYTES = 4 * KIB,
};

static bool is_program(const char *path)
{
    struct stat info;

    return stat(path, &info) == 0 && S_ISREG(info.st_mode) && access(path, X_OK) == 0;
}

/* The newest version that `pattern` matches, or NULL. */
static char *newest_match(const char *pattern)
{
    CLEANUP(globfree) glob_t found = {0};
    const char *newest = NULL;

    if (glob(pattern, 0, NULL, &found) != 0)
        return NULL;
    for (size_t i = 0; i < found.gl_pathc; i++) {
        if (!newest || strverscmp(found.gl_pathv[i], newest) > 0)
            newest = found.gl_pathv[i];
    }
    return alloc_string(newest);
}

static bool is_pyenv_shim(const char *program)
{
    AUTO_FREE char *directory = path_parent(program);

    return strcmp(basename(directory), "shims") == 0 && prefix_has(directory, "../versions");
}

/* What a shim would run; NULL if pyenv would leave the choice to the rest of PATH. */
static char *resolve_shim(const char *shim)
{
    AUTO_FREE char *root = path_resolve(shim, "../..");
    AUTO_FREE char *setting = path_resolve(root, "version");
    AUTO_STRINGS struct string_list versions = {0};
    AUTO_BUFFER struct buffer text = {0};
    struct error ignored;

    string_list_split(&versions, getenv("PYENV_VERSION"), ':');
    if (versions.count == 0 && file_read(setting, MAX_VERSION_BYTES, &text, &ignored))
        string_list_split(&versions, text.data, '\n');
    for (size_t i = 0; i < versions.count; i++) {
        const char *version = versions.items[i];
        AUTO_FREE char *exact =
            alloc_format("%s/versions/%s/bin/%s", root, version, basename(shim));
        AUTO_FREE char *series =
            alloc_format("%s/versions/%s.*/bin/%s", root, version, basename(shim));
        char *found = is_program(exact) ? path_normalize(exact) : newest_match(series);

        if (found)
            return found;
    }
    return NULL;
}

static char *usable(const char *path)
{
    if (!is_program(path))
        return NULL;

    AUTO_FREE char *program = is_pyenv_shim(path) ? resolve_shim(path) : alloc_string(path);
    return program ? prefix_settle(program) : NULL;
}

static char *find_in(const char *directory, const char *name)
{
    if (!directory || directory[0] != '/')
        return NULL;

    AUTO_FREE char *path = path_resolve(directory, name);
    AUTO_FREE char *python3 = path_resolve(directory, "python3");
    char *found = usable(path);

    /* Debian has no `python`. */
    return found || strcmp(name, "python") != 0 ? found : usable(python3);
}

/* Looks for a bare name in `preferred`, which may be NULL, and then along PATH. */
static char *search(const char *preferred, const char *name)
{
    AUTO_STRINGS struct string_list directories = {0};
    const char *path = getenv("PATH");
    char *found = find_in(preferred, name);

    string_list_split(&directories, path ? path : "/usr/local/bin:/usr/bin:/bin", ':');
    for (size_t i = 0; !found && i < directories.count; i++)
        found = find_in(directories.items[i], name);
    return found;
}

/* A relative path is taken from `base`. */
static char *locate(const char *name, const char *base, const char *preferred, struct error *err)
{
    AUTO_FREE char *path = strchr(name, '/') ? path_resolve(base, name) : NULL;
    char *found = path ? usable(path) : search(preferred, name);

    if (!found && path && is_program(path))
        found = search(NULL, basename(path));
    if (found)
        return found;
    if (!path)
        error_set(err, ERROR_NOT_FOUND, "the program \"%s\" is not on PATH", name);
    else if (access(path, F_OK) == 0)
        error_set(err, ERROR_INVALID, "%s is not an executable file", path);
    else
        error_set(err, ERROR_NOT_FOUND, "the program %s does not exist", path);
    return NULL;
}

static char *read_interpreter(const char *program)
{
    AUTO_CLOSE int fd = open(program, O_RDONLY | O_CLOEXEC);
    char start[MAX_SHEBANG_BYTES] = "";

    return fd >= 0 && read(fd, start, sizeof(start) - 1) > 0 ? interpreter_of_script(start) : NULL;
}

static void add_to_path(struct installation *out, const char *directory)
{
    if (!string_list_has(&out->path, directory))
        string_list_add(&out->path, directory);
}

static void activate(struct installation *out, const char *prefix)
{
    AUTO_FREE char *bin = path_resolve(prefix, "bin");

    add_to_path(out, bin);
    if (prefix_has(prefix, "pyvenv.cfg")) {
        string_list_set_variable(&out->env, "VIRTUAL_ENV", prefix);
    } else if (prefix_has(prefix, "conda-meta")) {
        string_list_set_variable(&out->env, "CONDA_PREFIX", prefix);
        string_list_set_variable(&out->env, "CONDA_DEFAULT_ENV", basename(prefix));
    }
}

static void add_program(struct installation *out, const char *program)
{
    AUTO_FREE char *prefix = prefix_of(program);
    AUTO_FREE char *directory = path_parent(program);

    prefix_mount_program(&out->mounts, program);
    /* A script's /usr/bin/bash must not put /usr/bin ahead of the kernel's own programs. */
    if (prefix && strcmp(prefix, "/usr") != 0)
        activate(out, prefix);
    else if (!jail_shows_system_path(program))
        add_to_path(out, directory);
}

/* Adds `program` and the interpreters that run it. Returns the last of them. */
static char *add_with_interpreters(struct installation *out, const char *program, struct error *err)
{
    AUTO_FREE char *current = alloc_string(program);

    for (int depth = 0; depth <= MAX_INTERPRETERS; depth++) {
        AUTO_FREE char *named = read_interpreter(current);

        add_program(out, current);
        if (!named)
            return TAKE(current);

        AUTO_FREE char *script = TAKE(current);
        AUTO_FREE char *directory = path_parent(script);

        current = locate(named, directory, directory, err);
        if (!current) {
            error_wrap(err, "the interpreter of %s", script);
            return NULL;
        }
        if (named[0] == '/')
            prefix_mount(&out->mounts, named);
    }
    error_set(err, ERROR_INVALID, "%s has too many levels of interpreters", program);
    return NULL;
}

static void add_user_library(struct installation *out, const char *host, const char *name,
                             const char *variable)
{
    AUTO_FREE char *jail = path_resolve(USER_LIBRARIES, name);

    jail_mounts_add(&out->mounts, JAIL_MOUNT_PREFIX, host, jail);
    string_list_set_variable(&out->env, variable, jail);
}

static const char *module_named_by(const struct string_list *argv)
{
    for (size_t i = 1; i + 1 < argv->count; i++) {
        if (strcmp(argv->items[i], "-m") == 0)
            return argv->items[i + 1];
    }
    return "ipykernel";
}

/* Serves a kernel that `pip install --user` put under `base`, which may be NULL. */
static bool add_user_site(struct installation *out, const char *base, const char *python)
{
    if (!base || base[0] != '/')
        return false;

    const char *module = module_named_by(&out->argv);
    AUTO_FREE char *site = alloc_format("%s/lib/%s/site-packages", base, python);
    AUTO_FREE char *package = alloc_substring(module, strcspn(module, "."));
    AUTO_FREE char *file = alloc_format("%s.py", package);

    if (!prefix_has(site, package) && !prefix_has(site, file))
        return false;
    add_user_library(out, site, python, "PYTHONPATH");
    return true;
}

/* An environment's kernel is its own. Other interpreters also read libraries from the home. */
static void add_user_libraries(struct installation *out, const char *program,
                               const char *interpreter)
{
    AUTO_FREE char *python = prefix_python_name(interpreter);
    const char *home = prefix_home();

    if (out->env.count > 0)
        return;
    if (python) {
        AUTO_FREE char *local = home ? path_resolve(home, ".local") : NULL;

        if (!add_user_site(out, getenv("PYTHONUSERBASE"), python))
            add_user_site(out, local, python);
    } else if (home && strcmp(basename(program), "R") == 0) {
        AUTO_FREE char *pattern = alloc_format("%s/R/*-library/*/IRkernel", home);
        AUTO_FREE char *package = newest_match(pattern);
        AUTO_FREE char *library = package ? path_parent(package) : NULL;

        if (library)
            add_user_library(out, library, "R", "R_LIBS");
    }
}

/* Adds the scripts and archives that argv names, and the spec's directory. */
static void add_named_files(struct installation *out, const char *spec_dir)
{
    bool names_spec_dir = false;

    for (size_t i = 0; i < out->argv.count; i++)
        names_spec_dir = names_spec_dir || strstr(out->argv.items[i], spec_dir);
    /* There it would leave directories in the workspace, so it must be needed. */
    if (names_spec_dir || !path_beneath(JAIL_HOME, spec_dir))
        prefix_mount(&out->mounts, spec_dir);

    for (size_t i = 1; i < out->argv.count; i++) {
        const char *word = out->argv.items[i];
        AUTO_FREE char *path = word[0] == '/' ? path_normalize(word) : NULL;
        struct stat info;

        if (path && stat(path, &info) == 0 && S_ISREG(info.st_mode) && info.st_size > 0)
            prefix_mount(&out->mounts, path);
    }
}

/* PREFIX/bin for a spec in PREFIX/share/jupyter/kernels, or NULL. */
static char *bin_beside_spec(const char *spec_dir)
{
    AUTO_FREE char *kernels = path_parent(spec_dir);

    if (!bytes_ends_with(bytes_of(kernels), "/share/jupyter/kernels"))
        return NULL;
    return path_resolve(kernels, "../../../bin");
}

bool installation_find(const char *spec_dir, const struct string_list *argv,
                       struct installation *out, struct error *err)
{
    if (argv->count == 0 || spec_dir[0] != '/')
        return error_set(err, ERROR_INVALID, "a kernelspec needs an argv and an absolute path");

    size_t index = interpreter_skip_env(argv);
    AUTO_FREE char *spec = path_normalize(spec_dir);
    AUTO_FREE char *bin = bin_beside_spec(spec);
    AUTO_FREE char *program = locate(argv->items[index], spec, bin, err);

    if (!program)
        return false;
    string_list_extend(&out->argv, argv);
    alloc_replace(&out->argv.items[0], "/usr/bin/env");
    alloc_replace(&out->argv.items[index], program);

    AUTO_FREE char *interpreter = add_with_interpreters(out, program, err);
    if (!interpreter)
        return false;
    add_user_libraries(out, program, interpreter);
    add_named_files(out, spec);
    return true;
}

void installation_clear(struct installation *installation)
{
    string_list_clear(&installation->argv);
    string_list_clear(&installation->path);
    string_list_clear(&installation->env);
    jail_mounts_clear(&installation->mounts);
}
