#include "gateway/client/script.h"

#include <poll.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "protocol/base/alloc.h"
#include "protocol/base/embed.h"
#include "protocol/base/path.h"
#include "sessions/kernel/public.h"

extern const char script_runner[];
EMBED(script_runner, "kernel-shim/python/run_script.py");

/* Where the jail may have the file: a shared working directory is the kernel's too. */
static void add_place(const char *file, struct buffer *out)
{
    AUTO_FREE char *working = realpath(".", NULL);
    AUTO_FREE char *whole = file[0] == '/' ? realpath(file, NULL) : NULL;
    const char *beneath = working && whole ? path_beneath(working, whole) : NULL;

    python_add_literal(out, bytes_of(beneath ? beneath + strspn(beneath, "/") : file));
}

/* False if standard input is known to be empty. */
static bool may_have_input(void)
{
    struct pollfd input = {.fd = STDIN_FILENO, .events = POLLIN};
    struct stat status;

    if (fstat(STDIN_FILENO, &status) < 0)
        return false;
    if (S_ISCHR(status.st_mode))
        return isatty(STDIN_FILENO);
    if (S_ISREG(status.st_mode))
        return status.st_size > 0;
    return poll(&input, 1, 0) != 1 || input.revents != POLLHUP;
}

void script_write_cell(struct bytes source, const struct string_list *argv, bool keeps_session,
                       struct buffer *out)
{
    buffer_add(out, "(lambda scope: __import__('builtins').exec(");
    python_add_literal(out, bytes_of(script_runner));
    buffer_add(out, ", scope) or scope['run'])({})(\n");
    python_add_literal(out, source);
    buffer_add(out, ",\n");
    add_place(argv->items[0], out);
    buffer_add(out, ", [");
    for (size_t i = 0; i < argv->count; i++) {
        python_add_literal(out, bytes_of(argv->items[i]));
        buffer_add(out, ", ");
    }
    buffer_format(out, "], %s, %s)", keeps_session ? "True" : "False",
                  may_have_input() ? "True" : "False");
}
