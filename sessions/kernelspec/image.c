#include "sessions/kernelspec/image.h"

#include <fcntl.h>
#include <linux/openat2.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "protocol/base/alloc.h"
#include "protocol/base/fd.h"
#include "protocol/base/json_field.h"
#include "protocol/base/path.h"

#define MAX_SPEC_BYTES (64 * KIB)

enum {
    MAX_PATH_ENTRIES = 32 /* that are searched, of each variable */
};

static const char *const usual_prefixes[] = {"/opt/conda", "/opt/venv", "/usr/local", "/usr"};

char *image_resolve(const char *root, const char *path)
{
    struct open_how how = {.flags = O_PATH | O_CLOEXEC,
                           .resolve = RESOLVE_IN_ROOT | RESOLVE_NO_MAGICLINKS};
    AUTO_CLOSE int top = open(root, O_PATH | O_DIRECTORY | O_CLOEXEC);
    AUTO_CLOSE int fd = top < 0 ? -1 : (int)syscall(SYS_openat2, top, path, &how, sizeof(how));
    AUTO_FREE char *link = alloc_format("/proc/self/fd/%d", fd);
    AUTO_FREE char *real = fd < 0 ? NULL : realpath(link, NULL);
    const char *rest = real ? path_beneath(root, real) : NULL;

    return alloc_string(rest && !rest[0] ? "/" : rest);
}

/* Where the host has it, or NULL. */
static char *on_host(const char *root, const char *path)
{
    AUTO_FREE char *resolved = image_resolve(root, path);

    return resolved ? alloc_format("%s%s", root, resolved) : NULL;
}

static void add_beneath(struct string_list *out, const char *base, const char *path)
{
    AUTO_FREE char *directory = base[0] == '/' ? path_resolve(base, path) : NULL;

    if (directory && !string_list_has(out, directory))
        string_list_add(out, directory);
}

static void split_path(struct string_list *out, const char *path)
{
    AUTO_STRINGS struct string_list all = {0};

    string_list_split(&all, path, ':');
    for (size_t i = 0; i < all.count && i < MAX_PATH_ENTRIES; i++)
        string_list_add(out, all.items[i]);
}

void image_list_data_directories(const struct string_list *env, struct string_list *out)
{
    AUTO_STRINGS struct string_list path = {0};

    split_path(out, string_list_variable(env, "JUPYTER_PATH"));
    split_path(&path, string_list_variable(env, "PATH"));
    for (size_t i = 0; i < path.count; i++)
        add_beneath(out, path.items[i], "../share/jupyter");
    for (size_t i = 0; i < ARRAY_LEN(usual_prefixes); i++)
        add_beneath(out, usual_prefixes[i], "share/jupyter");
}

struct kernelspec *image_load_spec(const char *root, const char *name, const char *directory,
                                   struct error *err)
{
    AUTO_FREE char *named = path_resolve(directory, "kernel.json");
    AUTO_FREE char *file = on_host(root, named);
    AUTO_FREE char *real = image_resolve(root, directory);

    if (!file || !real) {
        error_set(err, ERROR_NOT_FOUND, "the image has no %s", named);
        return NULL;
    }

    json_t *json = json_read_object(file, MAX_SPEC_BYTES, err);
    struct kernelspec *spec = json ? kernelspec_new(name, real, json, err) : NULL;
    if (spec)
        spec->root = alloc_string(root);
    return spec;
}

static char *program_in(const char *root, const char *directory, const char *name)
{
    AUTO_FREE char *path = directory[0] == '/' ? path_resolve(directory, name) : NULL;
    AUTO_FREE char *file = path ? on_host(root, path) : NULL;
    struct stat info;

    return file && stat(file, &info) == 0 && S_ISREG(info.st_mode) && (info.st_mode & S_IXUSR)
               ? TAKE(path)
               : NULL;
}

/* A bare name is sought beside the spec, and then along PATH. */
static char *find_program(const struct kernelspec *spec, const char *path)
{
    const char *name = spec->argv.items[0];
    AUTO_STRINGS struct string_list directories = {0};
    char *found = NULL;

    if (strchr(name, '/'))
        return program_in(spec->root, spec->directory, name);
    if (strstr(spec->directory, "/share/jupyter/kernels/"))
        add_beneath(&directories, spec->directory, "../../../../bin");
    split_path(&directories, path);
    for (size_t i = 0; !found && i < directories.count; i++) {
        found = program_in(spec->root, directories.items[i], name);
        if (!found && strcmp(name, "python") == 0)
            found = program_in(spec->root, directories.items[i], "python3");
    }
    return found;
}

static bool has(const char *root, const char *prefix, const char *name)
{
    AUTO_FREE char *path = path_resolve(prefix, name);
    AUTO_FREE char *resolved = image_resolve(root, path);

    return resolved != NULL;
}

bool image_find_installation(const struct kernelspec *spec, const char *path,
                             struct installation *out, struct error *err)
{
    AUTO_FREE char *program = find_program(spec, path);

    if (!program) {
        return error_set(err, ERROR_NOT_FOUND, "the image has no program \"%s\"",
                         spec->argv.items[0]);
    }
    string_list_extend(&out->argv, &spec->argv);
    alloc_replace(&out->argv.items[0], program);

    AUTO_FREE char *bin = path_parent(program);
    AUTO_FREE char *prefix = path_parent(bin);
    if (has(spec->root, prefix, "pyvenv.cfg"))
        string_list_set_variable(&out->env, "VIRTUAL_ENV", prefix);
    else if (has(spec->root, prefix, "conda-meta"))
        string_list_set_variable(&out->env, "CONDA_PREFIX", prefix);
    if (out->env.count > 0)
        string_list_add(&out->path, bin);
    return true;
}
