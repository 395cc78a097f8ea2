#include <stdio.h>
#include <stdlib.h>

#include "gateway/client/commands.h"
#include "gateway/client/console.h"
#include "gateway/client/listing.h"
#include "gateway/client/server.h"
#include "gateway/commands/cli.h"
#include "protocol/base/alloc.h"
#include "protocol/base/json_field.h"

static bool stop_one(struct api *api, const char *prefix, struct error *err)
{
    AUTO_FREE char *id = listing_resolve(api, prefix, err);
    AUTO_FREE char *path = id ? listing_path(id) : NULL;
    AUTO_JSON json_t *reply = path ? api_json(api, "DELETE", path, NULL, err) : NULL;
    AUTO_FREE char *shown = reply ? console_excerpt(bytes_of(id), strlen(id)) : NULL;

    if (shown)
        puts(shown);
    return reply != NULL;
}

static bool add_running(struct api *api, struct string_list *ids, struct error *err)
{
    AUTO_JSON json_t *models = listing_fetch(api, "running", err);

    for (size_t i = 0; i < json_array_size(models); i++)
        string_list_add(ids, listing_text(json_array_get(models, i), "id"));
    return models != NULL;
}

static int stop(const struct server_options *options, struct string_list *ids, bool wants_all)
{
    AUTO_SERVER struct server server = {0};
    int status = EXIT_SUCCESS;
    struct error err;

    if (!server_choose(&server, options, &err) ||
        (wants_all && !add_running(server.api, ids, &err))) {
        console_say("%s", err.message);
        return EXIT_FAILURE;
    }
    for (size_t i = 0; i < ids->count; i++) {
        /* One of all may go of its own accord meanwhile. */
        if (stop_one(server.api, ids->items[i], &err) || (wants_all && err.kind == ERROR_NOT_FOUND))
            continue;
        console_say("%s", err.message);
        status = EXIT_FAILURE;
    }
    return status;
}

int client_stop(const char *program, int argc, char **argv)
{
    AUTO_STRINGS struct string_list ids = {0};
    struct server_options options = {0};
    bool wants_all = false;
    const struct flag flags[] = {
        {"all", 0, NULL, "Every running session that the token can see", .is_on = &wants_all},
        SERVER_FLAGS(options, SERVER_URL_HELP),
        {0},
    };
    const struct usage usage = {
        "stop [OPTION]... SESSION... | --all",
        "End sessions on a server, and print their ids. Each one's notebook and files are\n"
        "deleted with it; a named workspace stays. The start of an id is enough if only one\n"
        "session has it. The server itself runs on: send it SIGTERM to stop "
        "it.\n\n" SERVER_TOKEN_HELP,
        flags, &ids};
    int status;

    if (!cli_parse(&usage, argc, argv, &status))
        return status;
    if (wants_all == (ids.count > 0))
        return cli_misuse(argv[0], "give either sessions, as 'cellblock ps' lists them, or --all");
    return stop(&options, &ids, wants_all);
}
