#include <signal.h>
#include <sodium.h>
#include <stdio.h>
#include <string.h>
#include <sys/resource.h>

#include "gateway/cli/cli.h"
#include "gateway/cli/commands.h"
#include "gateway/server/version.h"

static const struct command {
    const char *name;
    const char *summary; /* NULL for one that only cellblock itself runs */
    int (*run)(int argc, char **argv);
} commands[] = {
    {"lab", "Open JupyterLab on a folder, with jailed kernels and terminals", command_lab},
    {"serve", "Serve jailed kernels over HTTP and WebSocket", command_serve},
    {"run", "Run a notebook in a jail, and save it with its outputs", command_client},
    {"exec", "Run a piece of code in a jail", command_client},
    {"shell", "Open a shell in a jail, or in a server's session", command_client},
    {"cp", "Copy files and folders to or from a server", command_client},
    {"preview", "Print a link to a port of a server's session", command_client},
    {"ps", "List a server's sessions", command_client},
    {"stop", "Stop a server's sessions, and keep their files", command_client},
    {"rm", "Delete a server's sessions, with their files", command_client},
    {"diff", "Show what a server's session has changed in a cow mount", command_client},
    {"apply", "Write those changes to the host", command_client},
    {"token", "List, make and revoke a server's tokens", command_client},
    {"nodes", "List the nodes of a server's cluster", command_client},
    {"drain", "Have a server or one of its nodes start no more sessions", command_client},
    {"private-gateway", NULL, command_private_gateway},
    {"mcp", "Serve jailed kernels to an agent on standard input and output", command_mcp},
    {"kernel", "Run one jailed kernel behind a connection file", command_kernel},
    {"install-kernelspec", "Register a jailed kernel with Jupyter", command_install_kernelspec},
    {"keeper", "Let sessions outlive a gateway that an engine restarts", command_keeper},
    {"doctor", "Start a jail, and report what protects it", command_doctor},
};

static void print_usage(FILE *out)
{
    fputs("Usage: cellblock COMMAND [OPTION]...\n\nRun Jupyter kernels in jails.\n\nCommands:\n",
          out);
    for (size_t i = 0; i < ARRAY_LEN(commands); i++) {
        if (commands[i].summary)
            fprintf(out, "  %-20s%s\n", commands[i].name, commands[i].summary);
    }
    fputs("\n'cellblock COMMAND --help' describes one. 'cellblock --version' prints the version.\n",
          out);
}

/* A core would hold every token and secret. A limit of one byte, unlike zero, also stops the host's
 * crash handler from being run. It is the soft one, so that whoever debugs can raise it. */
static void forbid_core_dumps(void)
{
    struct rlimit limit;

    if (getrlimit(RLIMIT_CORE, &limit) < 0)
        return;
    limit.rlim_cur = limit.rlim_max > 0 ? 1 : 0;
    setrlimit(RLIMIT_CORE, &limit);
}

int main(int argc, char **argv)
{
    const char *word = argc > 1 ? argv[1] : "";

    if (strcmp(word, "--help") == 0 || strcmp(word, "-h") == 0 || strcmp(word, "help") == 0) {
        print_usage(stdout);
        return EXIT_SUCCESS;
    }
    if (strcmp(word, "--version") == 0) {
        puts("cellblock " CELLBLOCK_VERSION);
        return EXIT_SUCCESS;
    }
    if (sodium_init() < 0) {
        fputs("cellblock: libsodium could not start\n", stderr);
        return EXIT_FAILURE;
    }
    signal(SIGPIPE, SIG_IGN);
    forbid_core_dumps();
    for (size_t i = 0; i < ARRAY_LEN(commands); i++) {
        if (strcmp(word, commands[i].name) == 0)
            return commands[i].run(argc - 1, argv + 1);
    }
    if (argc > 1)
        fprintf(stderr, "cellblock: there is no command \"%s\"\n\n", word);
    print_usage(stderr);
    return EXIT_USAGE;
}
