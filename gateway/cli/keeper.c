#include "gateway/cluster/keeper.h"

#include <stdlib.h>

#include "gateway/cli/cli.h"
#include "gateway/cli/commands.h"

int command_keeper(int argc, char **argv)
{
    AUTO_STRINGS struct string_list options = {0};
    AUTO_STRINGS struct string_list arguments = {0};
    const char *state_dir = NULL;
    bool serves = false;
    const struct flag flags[] = {
        {"state-dir", 0, "DIR", "The gateway's state directory; required", .value = &state_dir},
        {"serve", 0, NULL, "Have its keeper run a gateway, and stand in for that",
         .is_on = &serves},
        {0},
    };
    const struct usage usage = {
        "keeper --state-dir DIR [--serve [-- OPTION...]]",
        "Be the parent of a node's gateways, so that its sessions outlive the task of each.\n\n"
        "With --serve, this process stands in for 'cellblock serve OPTION...', which the keeper\n"
        "runs: it passes signals on, and has the gateway's output and exit status.",
        flags, &options};
    struct error err;
    int status;

    if (!cli_parse(&usage, argc, argv, &status))
        return status;
    if (!state_dir)
        return cli_misuse(argv[0], "--state-dir is required");
    if (!serves && options.count > 0)
        return cli_misuse(argv[0], "options for the gateway need --serve");
    if (!serves)
        return keeper_serve(state_dir, &err) ? EXIT_SUCCESS : cli_fail(&err);

    /* Last, so that it is the directory whose socket the jails are kept from. */
    string_list_add(&arguments, "serve");
    string_list_extend(&arguments, &options);
    string_list_add(&arguments, "--state-dir");
    string_list_add(&arguments, state_dir);
    status = keeper_stand_in(state_dir, &arguments, &err);
    return status >= 0 ? status : cli_fail(&err);
}
