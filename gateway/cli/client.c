#include <unistd.h>

#include "gateway/cli/cli.h"
#include "gateway/cli/commands.h"
#include "host/layout.h"
#include "protocol/base/alloc.h"

int command_client(int argc, char **argv)
{
    AUTO_FREE char *client = layout_helper("cellblock-client");
    AUTO_FREE char *program = layout_program();
    AUTO_STRINGS struct string_list words = {0};
    struct error err;

    /* The client takes its first word for the program that can serve it. */
    string_list_add(&words, program ? program : "cellblock");
    for (int i = 0; i < argc; i++)
        string_list_add(&words, argv[i]);
    execv(client, words.items);
    error_errno(&err, "run %s", client);
    return cli_fail(&err);
}
