/* `stop` and `rm`. */

#include <stdio.h>
#include <stdlib.h>

#include "gateway/cli/cli.h"
#include "gateway/client/commands.h"
#include "gateway/client/console.h"
#include "gateway/client/listing.h"
#include "gateway/client/server.h"
#include "protocol/base/alloc.h"
#include "protocol/base/json_field.h"

struct ending {
    const char *method;
    const char *route;      /* beneath a session's */
    const char *bulk_state; /* of the sessions that --all means */
    const char *bulk_help;
    const char *synopsis;
    const char *description;
};

static bool end_one(struct api *api, const struct ending *ending, const char *prefix,
                    struct error *err)
{
    AUTO_FREE char *id = listing_resolve(api, prefix, err);
    AUTO_FREE char *session = id ? listing_path(id) : NULL;
    AUTO_FREE char *path = session ? alloc_format("%s%s", session, ending->route) : NULL;
    AUTO_JSON json_t *body = ending->route[0] ? json_object() : NULL;
    AUTO_JSON json_t *reply = path ? api_json(api, ending->method, path, body, err) : NULL;
    AUTO_FREE char *shown = reply ? console_excerpt(bytes_of(id), strlen(id)) : NULL;

    if (shown)
        puts(shown);
    return reply != NULL;
}

static bool add_listed(struct api *api, const char *state, struct string_list *ids,
                       struct error *err)
{
    AUTO_JSON json_t *models = listing_fetch(api, state, err);

    for (size_t i = 0; i < json_array_size(models); i++)
        string_list_add(ids, listing_text(json_array_get(models, i), "id"));
    return models != NULL;
}

static int end_each(const struct server_options *options, const struct ending *ending,
                    struct string_list *ids, bool is_bulk)
{
    AUTO_SERVER struct server server = {0};
    int status = EXIT_SUCCESS;
    struct error err;

    if (!server_choose(&server, options, &err) ||
        (is_bulk && !add_listed(server.api, ending->bulk_state, ids, &err))) {
        console_say("%s", err.message);
        return EXIT_FAILURE;
    }
    for (size_t i = 0; i < ids->count; i++) {
        /* One of many may go of its own accord meanwhile. */
        if (end_one(server.api, ending, ids->items[i], &err) ||
            (is_bulk && err.kind == ERROR_NOT_FOUND))
            continue;
        console_say("%s", err.message);
        status = EXIT_FAILURE;
    }
    return status;
}

static int end(const struct ending *ending, int argc, char **argv)
{
    AUTO_STRINGS struct string_list ids = {0};
    struct server_options options = {0};
    bool is_bulk = false;
    const struct flag flags[] = {
        {"all", 0, NULL, ending->bulk_help, .is_on = &is_bulk},
        SERVER_FLAGS(options, SERVER_URL_HELP),
        {0},
    };
    const struct usage usage = {ending->synopsis, ending->description, flags, &ids};
    int status;

    if (!cli_parse(&usage, argc, argv, &status))
        return status;
    if (is_bulk == (ids.count > 0))
        return cli_misuse(argv[0], "give either sessions, as 'cellblock ps' lists them, or --all");
    return end_each(&options, ending, &ids, is_bulk);
}

int client_stop(const char *program, int argc, char **argv)
{
    static const struct ending stop = {
        "POST",
        "/stop",
        "running",
        "Every running session that the token can see",
        "stop [OPTION]... SESSION... | --all",
        "Stop sessions on a server, and print their ids. Their variables, notebooks and files\n"
        "stay until 'cellblock rm', or for the server's retention_s, and running code wakes them.\n"
        "The start of an id is enough if only one session has it. The server itself runs on: send\n"
        "it SIGTERM to stop it.\n\n" SERVER_TOKEN_HELP};

    return end(&stop, argc, argv);
}

int client_rm(const char *program, int argc, char **argv)
{
    static const struct ending rm = {
        "DELETE",
        "",
        "all",
        "Every session that the token can see, running or stopped",
        "rm [OPTION]... SESSION... | --all",
        "Delete sessions on a server, running or stopped, and print their ids. Each one's "
        "notebook\n"
        "and files go with it; a named workspace stays. The start of an id is enough if only one\n"
        "session has it.\n\n" SERVER_TOKEN_HELP};

    return end(&rm, argc, argv);
}
