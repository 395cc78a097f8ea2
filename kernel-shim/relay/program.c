#include "kernel-shim/relay/program.h"

#include <fcntl.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "protocol/base/alloc.h"

void program_add(struct program *program, const char *format, ...)
{
    AUTO_FREE char *text = NULL;
    va_list args;

    va_start(args, format);
    if (vasprintf(&text, format, args) < 0)
        text = NULL;
    va_end(args);
    string_list_split(&program->argv, alloc_check(text), ' ');
}

static bool arrange_descriptors(const struct program *program)
{
    struct rights lifted = program->fds;

    if (dup2(program->log, STDOUT_FILENO) < 0 || dup2(program->log, STDERR_FILENO) < 0)
        return false;
    for (size_t i = 0; i < lifted.count; i++)
        lifted.fds[i] = fcntl(lifted.fds[i], F_DUPFD_CLOEXEC, PROGRAM_FIRST_FD + RIGHTS_MAX);
    for (size_t i = 0; i < lifted.count; i++) {
        if (dup2(lifted.fds[i], PROGRAM_FIRST_FD + (int)i) < 0)
            return false;
    }
    return true;
}

/* Returns only on failure. */
static bool become(const struct program *program, struct error *err)
{
    if (!arrange_descriptors(program))
        return error_errno(err, "arrange descriptors");
    if (program->confine && !program->confine(program->context, err))
        return false;
    execv(program->argv.items[0], program->argv.items);
    return error_errno(err, "run it");
}

bool program_start(const struct program *program, struct error *err)
{
    pid_t pid = fork();

    if (pid != 0)
        return pid > 0 || error_errno(err, "start %s", program->argv.items[0]);
    become(program, err);
    dprintf(STDERR_FILENO, "%s: %s\n", program->argv.items[0], err->message);
    _exit(EXIT_FAILURE);
}

void program_clear(struct program *program)
{
    string_list_clear(&program->argv);
    rights_close(&program->fds);
}
