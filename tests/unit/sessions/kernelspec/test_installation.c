#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "protocol/base/alloc.h"
#include "protocol/base/buffer.h"
#include "protocol/base/path.h"
#include "protocol/base/tree.h"
#include "sessions/kernelspec/installation.h"

/* In every string, @ stands for a scratch directory. HOME is @/home, and PATH is @/path, then
 * pyenv's shims, then the system's directories. */
struct example {
    const char *name;
    const char *files; /* a shell script, run in @ */
    const char *spec;  /* @/spec unless given */
    const char *argv;
    const char *found_argv; /* unchanged unless given */
    const char *mounts;     /* sorted, as PATH or HOST>JAIL; the spec's directory is left out */
    const char *path;
    const char *env;
    const char *error;
};

static const char shell_functions[] =
    "file() { mkdir -p \"$(dirname $1)\"; printf '%s\\n' \"$2\" > $1; };"
    "program() { file \"$@\"; chmod +x $1; };"
    "link() { mkdir -p \"$(dirname $1)\"; ln -s $2 $1; };"
    "python() { program $1/bin/python3.12; link $1/bin/python3 python3.12;"
    "           link $1/bin/python python3; file $1/lib/python3.12/os.py; };"
    "conda() { python $1; mkdir $1/conda-meta; };"
    "venv() { link $1/bin/python $2; file $1/pyvenv.cfg \"home = $(dirname $2)\"; };"
    "mkdir home spec;";

static const struct example examples[] = {
    {"conda", "conda env", .argv = "@/env/bin/python -m k", .mounts = "@/env", .path = "@/env/bin",
     .env = "CONDA_PREFIX=@/env CONDA_DEFAULT_ENV=env"},
    {"conda within conda", "conda base; conda base/envs/a", .argv = "@/base/envs/a/bin/python",
     .mounts = "@/base/envs/a"},
    {"venv", "python base; venv v @/base/bin/python3", .argv = "@/v/bin/python",
     .mounts = "@/base @/v", .path = "@/v/bin", .env = "VIRTUAL_ENV=@/v"},
    {"venv made with --copies",
     "python base; program v/bin/python; file v/pyvenv.cfg 'home = @/base/bin'",
     .argv = "@/v/bin/python", .mounts = "@/base @/v"},
    {"venv on the system's interpreter", "venv v /usr/bin/env", .argv = "@/v/bin/python",
     .mounts = "@/v"},
    {"uv, through a link in ~/.local/bin and a linked version",
     "python uv/3.12.1; link uv/3.12 3.12.1; link home/.local/bin/python3 @/uv/3.12/bin/python3;"
     "venv v @/home/.local/bin/python3",
     .argv = "@/v/bin/python",
     .mounts = "@/home/.local/bin/python3 @/uv/3.12.1 @/uv/3.12.1>@/uv/3.12 @/v"},
    {"a linked prefix", "conda real; link alias real", .argv = "@/alias/bin/python",
     .mounts = "@/real @/real>@/alias", .path = "@/alias/bin"},
    {"a linked bin", "conda real; link home/bin @/real/bin", .argv = "@/home/bin/python",
     .found_argv = "@/real/bin/python", .mounts = "@/real"},
    {"a pyenv shim",
     "python pyenv/versions/3.12.9; python pyenv/versions/3.12.10; python pyenv/versions/3.13.0;"
     "program pyenv/shims/python; file pyenv/version 3.12",
     .argv = "python", .found_argv = "@/pyenv/versions/3.12.10/bin/python",
     .mounts = "@/pyenv/versions/3.12.10"},
    {"a pyenv shim set to the system",
     "mkdir -p pyenv/versions; program pyenv/shims/true; file pyenv/version system",
     .argv = "@/pyenv/shims/true", .found_argv = "/usr/bin/true", .mounts = ""},
    {"a bare name prefers the spec's prefix",
     "conda env; program path/python; mkdir -p env/share/jupyter/kernels/k",
     .spec = "@/env/share/jupyter/kernels/k", .argv = "python -m k",
     .found_argv = "@/env/bin/python -m k", .mounts = "@/env"},
    {"a bare python may be python3 on PATH", "program path/python3", .argv = "python",
     .found_argv = "@/path/python3", .mounts = "@/path/python3", .path = "@/path"},
    {"a system program", "", .argv = "/bin/sh", .mounts = "", .path = "", .env = ""},
    {"env in argv", "program path/k", .argv = "env -u X A=b k -f",
     .found_argv = "/usr/bin/env -u X A=b @/path/k -f", .mounts = "@/path/k"},
    {"a script and its interpreter", "conda env; program spec/run '#!@/env/bin/python -u'",
     .argv = "./run", .found_argv = "@/spec/run", .mounts = "@/env"},
    {"a script that uses env",
     "conda env; link path/python3 @/env/bin/python3; program tools/k '#!/usr/bin/env python3'",
     .argv = "@/tools/k", .mounts = "@/env @/path/python3 @/tools/k", .path = "@/tools @/path"},
    {"a script in a venv", "python base; venv v @/base/bin/python; program v/bin/k '#!/bin/sh'",
     .argv = "@/v/bin/k", .mounts = "@/base @/v"},
    {"a file in argv", "file project/k.jar x; file project/secret x",
     .argv = "/bin/sh @/project/k.jar @/project", .mounts = "@/project/k.jar"},
    {"pip install --user",
     "python base; file home/.local/lib/python3.12/site-packages/ipykernel_launcher.py",
     .argv = "@/base/bin/python -m ipykernel_launcher",
     .mounts = "@/base @/home/.local/lib/python3.12/site-packages>/run/user-libraries/python3.12",
     .env = "PYTHONPATH=/run/user-libraries/python3.12"},
    {"a user site without the kernel",
     "python base; file home/.local/lib/python3.12/site-packages/other.py",
     .argv = "@/base/bin/python -m ipykernel_launcher", .mounts = "@/base", .env = ""},
    {"Python installed into ~/.local", "python home/.local", .argv = "@/home/.local/bin/python3",
     .mounts = "@/home/.local/bin/python3 @/home/.local/bin/python3.12 "
               "@/home/.local/lib/python3.12"},
    {"a home that is a venv",
     "python base; venv home @/base/bin/python; file home/lib/python3.12/a",
     .argv = "@/home/bin/python",
     .mounts = "@/base @/home/bin/python @/home/lib/python3.12 @/home/pyvenv.cfg"},
    {"a program in ~/bin", "program home/bin/k; file home/lib/secret", .argv = "@/home/bin/k",
     .mounts = "@/home/bin/k"},
    {"Deno", "program home/.deno/bin/deno; file home/.deno/token", .argv = "@/home/.deno/bin/deno",
     .mounts = "@/home/.deno/bin/deno"},
    {"an unmarked tree", "program app/bin/k; file app/lib/k.so; file app/secret",
     .argv = "@/app/bin/k", .mounts = "@/app/bin/k @/app/lib"},
    {"R in conda", "conda env; program env/lib/R/bin/R '#!/bin/sh'", .argv = "@/env/lib/R/bin/R",
     .mounts = "@/env", .path = "@/env/bin"},
    {"R with IRkernel in the user's library",
     "program R/bin/R; mkdir -p R/library/base home/R/x86_64-library/4.3/IRkernel",
     .argv = "@/R/bin/R", .mounts = "@/R @/home/R/x86_64-library/4.3>/run/user-libraries/R",
     .env = "R_LIBS=/run/user-libraries/R"},

    {"no argv", "", .argv = "", .error = "a kernelspec needs an argv and an absolute path"},
    {"a missing name", "", .argv = "absent", .error = "the program \"absent\" is not on PATH"},
    {"a missing path", "", .argv = "@/k", .error = "the program @/k does not exist"},
    {"a loop of links", "link k k", .argv = "@/k", .error = "the program @/k does not exist"},
    {"a plain file", "file k", .argv = "@/k", .error = "@/k is not an executable file"},
    {"a missing interpreter", "program k '#!@/gone'", .argv = "@/k",
     .error = "the interpreter of @/k: the program @/gone does not exist"},
    {"a script that runs itself", "program k '#!@/k'", .argv = "@/k",
     .error = "@/k has too many levels of interpreters"},
};

static char scratch[64];

static char *expand(const char *text)
{
    struct buffer out = {0};

    for (; *text; text++)
        buffer_append(&out, *text == '@' ? bytes_of(scratch) : (struct bytes){text, 1});
    return buffer_take(&out);
}

static void set_variable(const char *name, const char *value)
{
    AUTO_FREE char *expanded = expand(value);

    assert_int_equal(setenv(name, expanded, 1), 0);
}

static int make_files(void **state)
{
    const struct example *example = *state;
    int status;

    snprintf(scratch, sizeof(scratch), "/tmp/cellblock-test-XXXXXX");
    assert_non_null(mkdtemp(scratch));
    set_variable("HOME", "@/home");
    set_variable("PATH", "@/path:@/pyenv/shims:/usr/bin:/bin");
    unsetenv("PYENV_VERSION");
    unsetenv("PYTHONUSERBASE");

    AUTO_FREE char *files = expand(example->files);
    AUTO_FREE char *script = alloc_format("cd %s; %s %s", scratch, shell_functions, files);
    pid_t pid = fork();

    if (pid == 0)
        _exit(execl("/bin/sh", "sh", "-ec", script, NULL));
    return waitpid(pid, &status, 0) == pid ? status : -1;
}

static int remove_files(void **state)
{
    (void)state;
    return tree_remove(AT_FDCWD, scratch, &(struct error){0}) ? 0 : -1;
}

static void assert_words(const struct string_list *words, const char *expected)
{
    AUTO_BUFFER struct buffer joined = {0};
    AUTO_FREE char *expanded = expected ? expand(expected) : NULL;

    for (size_t i = 0; i < words->count; i++)
        buffer_format(&joined, "%s%s", i > 0 ? " " : "", words->items[i]);
    if (expanded)
        assert_string_equal(buffer_bytes(&joined).data, expanded);
}

static int compare_words(const void *a, const void *b)
{
    return strcmp(*(char *const *)a, *(char *const *)b);
}

static void assert_mounts(const struct jail_mounts *mounts, const char *spec, const char *expected)
{
    AUTO_STRINGS struct string_list words = {0};
    bool shows_spec = false;

    for (size_t i = 0; i < mounts->count; i++) {
        const struct jail_mount *mount = &mounts->items[i];
        AUTO_FREE char *moved = alloc_format("%s>%s", mount->host, mount->jail);

        assert_int_equal(mount->kind, JAIL_MOUNT_PREFIX);
        shows_spec = shows_spec || path_beneath(mount->jail, spec);
        if (strcmp(mount->jail, spec) != 0)
            string_list_add(&words, strcmp(mount->host, mount->jail) == 0 ? mount->host : moved);
    }
    if (words.count > 0)
        qsort(words.items, words.count, sizeof(*words.items), compare_words);
    assert_words(&words, expected);
    assert_true(shows_spec);
}

static void check_example(void **state)
{
    const struct example *example = *state;
    CLEANUP(installation_clear) struct installation found = {0};
    AUTO_FREE char *spec = expand(example->spec ? example->spec : "@/spec");
    AUTO_FREE char *command = expand(example->argv);
    AUTO_FREE char *error = expand(example->error ? example->error : "");
    AUTO_STRINGS struct string_list argv = {0};
    struct error err;

    string_list_split(&argv, command, ' ');
    assert_string_equal(installation_find(spec, &argv, &found, &err) ? "" : err.message, error);
    if (example->error)
        return;
    assert_words(&found.argv, example->found_argv ? example->found_argv : example->argv);
    assert_mounts(&found.mounts, spec, example->mounts);
    assert_words(&found.path, example->path);
    assert_words(&found.env, example->env);
}

int main(void)
{
    struct CMUnitTest tests[ARRAY_LEN(examples)];

    for (size_t i = 0; i < ARRAY_LEN(examples); i++) {
        tests[i] = (struct CMUnitTest){examples[i].name, check_example, make_files, remove_files,
                                       (void *)&examples[i]};
    }
    return cmocka_run_group_tests(tests, NULL, NULL);
}
