/* cellblock-client: the commands that are HTTP clients of /v1. `cellblock` execs it, with its own
 * path as the first word. */

#include <curl/curl.h>
#include <fcntl.h>
#include <signal.h>
#include <sodium.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "gateway/cli/cli.h"
#include "gateway/client/commands.h"
#include "gateway/client/interrupts.h"
#include "gateway/client/job.h"

static const struct command {
    const char *name;
    int (*run)(const char *program, int argc, char **argv);
} commands[] = {
    {"run", client_run},         {"exec", client_exec},   {"ps", client_ps},
    {"stop", client_stop},       {"rm", client_rm},       {"diff", client_diff},
    {"apply", client_apply},     {"cp", client_cp},       {"shell", client_shell},
    {"preview", client_preview}, {"token", client_token}, {"nodes", client_nodes},
    {"drain", client_drain},
};

/* Or a socket would take the number of one that is closed, and be sent a kernel's output. */
static bool fill_standard_descriptors(void)
{
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++) {
        if (fcntl(fd, F_GETFD) < 0 && open("/dev/null", O_RDWR) != fd)
            return false;
    }
    return true;
}

static int run(const struct command *command, int argc, char **argv)
{
    if (!fill_standard_descriptors() || sodium_init() < 0 ||
        curl_global_init(CURL_GLOBAL_DEFAULT) != CURLE_OK) {
        fputs("cellblock: the client could not start\n", stderr);
        return EXIT_NOT_RUN;
    }
    signal(SIGPIPE, SIG_IGN);

    int status = command->run(argv[0], argc - 1, argv + 1);
    curl_global_cleanup();
    interrupts_honour();
    return status;
}

int main(int argc, char **argv)
{
    for (size_t i = 0; argc > 1 && i < ARRAY_LEN(commands); i++) {
        if (strcmp(argv[1], commands[i].name) == 0)
            return run(&commands[i], argc, argv);
    }
    fputs("cellblock-client is run by cellblock. Try 'cellblock --help'.\n", stderr);
    return EXIT_USAGE;
}
