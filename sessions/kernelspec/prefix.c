#include "sessions/kernelspec/prefix.h"

#include <fnmatch.h>
#include <glob.h>
#include <limits.h>
#include <stdlib.h>
#include <unistd.h>

#include "protocol/base/alloc.h"
#include "protocol/base/file.h"
#include "protocol/base/path.h"
#include "sessions/kernelspec/interpreter.h"

enum {
    MAX_LINKS = 40,
    MAX_CONFIG_BYTES = 64 * KIB,
};

/* Shared places, in which an installation is one thing among many. */
static const char *const broad_patterns[] = {
    "/",    "/home",  "/home/*", "/root",  "/tmp",        "/var", "/var/*",
    "/opt", "/srv",   "/mnt",    "/media", "/media/*",    "/etc", "/run",
    "/dev", "/dev/*", "/sys",    "/proc",  "/var/home/*",
};
static const char *const broad_names[] = {"/.local", "/.local/share", "/.config", "/.cache"};

/* An environment is recognised from anywhere within it. */
static const char *const environment_marks[] = {"conda-meta", "pyvenv.cfg"};

/* These stand beside the bin/ of Python, R, a JDK and Julia. */
static const char *const interpreter_marks[] = {"lib*/python*/os.py", "lib/pypy*/os.py",
                                                "library/base",       "lib*/R/library",
                                                "lib/jvm.cfg",        "share/julia"};

/* Of a tree that nothing marks, only the parts that can be nothing but code. */
static const char *const library_directories[] = {"lib", "lib64", "libexec"};

const char *prefix_home(void)
{
    const char *home = getenv("HOME");

    return home && home[0] == '/' ? home : NULL;
}

bool prefix_has(const char *directory, const char *name)
{
    AUTO_FREE char *path = path_resolve(directory, name);

    return access(path, F_OK) == 0;
}

static bool has_match(const char *directory, const char *const patterns[], size_t count)
{
    AUTO_BUFFER struct buffer literal = {0};

    for (const char *c = directory; *c; c++)
        buffer_format(&literal, "%s%c", strchr("*?[\\", *c) ? "\\" : "", *c);
    for (size_t i = 0; i < count; i++) {
        AUTO_FREE char *pattern = alloc_format("%s/%s", literal.data, patterns[i]);
        CLEANUP(globfree) glob_t found = {0};

        if (glob(pattern, GLOB_NOSORT, NULL, &found) == 0)
            return true;
    }
    return false;
}

static bool is_broad_by_name(const char *path)
{
    for (size_t i = 0; i < ARRAY_LEN(broad_patterns); i++) {
        if (fnmatch(broad_patterns[i], path, FNM_PATHNAME) == 0)
            return true;
    }
    for (size_t i = 0; i < ARRAY_LEN(broad_names); i++) {
        if (bytes_ends_with(bytes_of(path), broad_names[i]))
            return true;
    }
    return false;
}

static bool is_broad(const char *path)
{
    AUTO_FREE char *real = realpath(path, NULL);
    AUTO_FREE char *home = prefix_home() ? realpath(prefix_home(), NULL) : NULL;

    if (!real || !file_is_directory(real))
        return false;
    return is_broad_by_name(path) || is_broad_by_name(real) || (home && path_beneath(real, home));
}

static bool same_file(const char *a, const char *b)
{
    AUTO_FREE char *first = realpath(a, NULL);
    AUTO_FREE char *second = realpath(b, NULL);

    return first && second && strcmp(first, second) == 0;
}

char *prefix_settle(const char *program)
{
    AUTO_FREE char *directory = path_parent(program);
    AUTO_FREE char *above = path_parent(directory);
    AUTO_FREE char *real = realpath(directory, NULL);
    AUTO_FREE char *really_above = real ? path_parent(real) : NULL;

    if (!real || same_file(above, really_above) ||
        (jail_shows_system_path(directory) && jail_shows_system_path(real)))
        return alloc_string(program);
    return path_resolve(real, basename(program));
}

char *prefix_of(const char *program)
{
    AUTO_FREE char *directory = path_parent(program);
    AUTO_FREE char *above = path_parent(directory);
    AUTO_FREE char *candidate = alloc_string(directory);

    while (file_is_directory(candidate) && !is_broad(candidate)) {
        if (has_match(candidate, environment_marks, ARRAY_LEN(environment_marks)))
            return TAKE(candidate);

        AUTO_FREE char *below = TAKE(candidate);
        candidate = path_parent(below);
    }
    if (strcmp(basename(directory), "bin") == 0 && !is_broad(above) &&
        has_match(above, interpreter_marks, ARRAY_LEN(interpreter_marks)))
        return TAKE(above);
    return NULL;
}

char *prefix_python_name(const char *program)
{
    AUTO_FREE char *real = realpath(program, NULL);

    if (!real || fnmatch("python[0-9].[0-9]*", basename(real), 0) != 0)
        return NULL;
    return alloc_string(basename(real));
}

/* Keeps no mount that lies within another. */
static void add_once(struct jail_mounts *mounts, const char *host, const char *jail)
{
    struct jail_mounts kept = {0};

    if (jail_shows_system_path(jail))
        return;
    for (size_t i = 0; i < mounts->count; i++) {
        if (path_beneath(mounts->items[i].jail, jail))
            return;
    }
    for (size_t i = 0; i < mounts->count; i++) {
        const struct jail_mount *mount = &mounts->items[i];

        if (!path_beneath(jail, mount->jail))
            jail_mounts_add(&kept, mount->kind, mount->host, mount->jail);
    }
    jail_mounts_add(&kept, JAIL_MOUNT_PREFIX, host, jail);
    jail_mounts_clear(mounts);
    *mounts = kept;
}

void prefix_mount(struct jail_mounts *mounts, const char *path)
{
    AUTO_FREE char *real = realpath(path, NULL);

    if (!real || is_broad(path))
        return;
    add_once(mounts, file_is_directory(real) ? real : path, path);
    add_once(mounts, real, real);
}

static void mount_within(struct jail_mounts *mounts, const char *directory, const char *name)
{
    AUTO_FREE char *path = path_resolve(directory, name);

    prefix_mount(mounts, path);
}

static void mount_loose_program(struct jail_mounts *mounts, const char *program, bool is_link)
{
    AUTO_FREE char *directory = path_parent(program);
    AUTO_FREE char *above = path_parent(directory);
    AUTO_FREE char *python = prefix_python_name(program);
    bool is_venv = prefix_has(above, "pyvenv.cfg");

    prefix_mount(mounts, program);
    if (strcmp(basename(directory), "bin") != 0 || (is_link && !is_venv))
        return;
    if (!is_broad(above)) {
        for (size_t i = 0; i < ARRAY_LEN(library_directories); i++)
            mount_within(mounts, above, library_directories[i]);
    } else if (python) {
        /* It was installed straight into a home or the like, and its own parts are known. */
        AUTO_FREE char *library = alloc_format("lib/%s", python);
        AUTO_FREE char *shared_object = alloc_format("lib/lib%s.so.1.0", python);

        mount_within(mounts, above, library);
        mount_within(mounts, above, shared_object);
        mount_within(mounts, above, "pyvenv.cfg");
    }
}

/* Where the link at `path` leads, or NULL if it is not one. */
static char *follow(const char *path)
{
    char target[PATH_MAX] = "";
    AUTO_FREE char *directory = path_parent(path);

    if (readlink(path, target, sizeof(target) - 1) < 0)
        return NULL;

    AUTO_FREE char *next = path_resolve(directory, target);
    AUTO_FREE char *real = realpath(directory, NULL);
    return !real || same_file(next, path) ? TAKE(next) : path_resolve(real, target);
}

static void mount_chain(struct jail_mounts *mounts, const char *program)
{
    AUTO_FREE char *next = alloc_string(program);

    for (int links = 0; next && links < MAX_LINKS; links++) {
        AUTO_FREE char *named = TAKE(next);
        AUTO_FREE char *settled = prefix_settle(named);
        AUTO_FREE char *prefix = prefix_of(settled);

        next = follow(settled);
        if (prefix)
            prefix_mount(mounts, prefix);
        else if (!jail_shows_system_path(settled))
            mount_loose_program(mounts, settled, next != NULL);
        prefix_mount(mounts, named);
    }
}

/* The directory of the interpreter that a venv was made from, or NULL. */
static char *read_venv_home(const char *prefix)
{
    AUTO_FREE char *path = path_resolve(prefix, "pyvenv.cfg");
    AUTO_BUFFER struct buffer text = {0};
    struct error ignored;

    return file_read(path, MAX_CONFIG_BYTES, &text, &ignored)
               ? interpreter_home_of_venv(buffer_bytes(&text).data)
               : NULL;
}

/* A script in a venv, and a venv made with --copies, have no link that leads to the base. */
static void mount_venv_base(struct jail_mounts *mounts, const char *venv)
{
    static const char *const names[] = {"python3", "python"};
    AUTO_FREE char *home = read_venv_home(venv);
    AUTO_FREE char *own = path_resolve(venv, "bin/python");
    AUTO_FREE char *target = follow(own);

    if (!home)
        return;
    mount_chain(mounts, own);
    for (size_t i = 0; i < ARRAY_LEN(names); i++) {
        AUTO_FREE char *base = path_resolve(home, names[i]);

        if (access(base, X_OK) == 0 && (!target || same_file(base, own))) {
            mount_chain(mounts, base);
            return;
        }
    }
}

void prefix_mount_program(struct jail_mounts *mounts, const char *program)
{
    AUTO_FREE char *venv = path_resolve(program, "../..");

    mount_chain(mounts, program);
    mount_venv_base(mounts, venv);
}
