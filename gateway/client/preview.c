/* `preview`. */

#include <stdio.h>
#include <stdlib.h>

#include "gateway/cli/cli.h"
#include "gateway/client/commands.h"
#include "gateway/client/console.h"
#include "gateway/client/listing.h"
#include "gateway/client/server.h"
#include "protocol/base/alloc.h"
#include "protocol/base/json_field.h"

/* Sets `key` to a whole number. The server judges its range. */
static bool set_number(json_t *object, const char *key, const char *text)
{
    size_t digits = strspn(text, "0123456789");

    json_object_set_new(object, key, json_integer(strtoll(text, NULL, 10)));
    return digits > 0 && text[digits] == '\0';
}

static json_t *call(struct api *api, const char *method, const char *session, const char *route,
                    const json_t *body, struct error *err)
{
    AUTO_FREE char *path = alloc_format("%s/%s", session, route);

    return api_json(api, method, path, body, err);
}

static bool print_link(struct api *api, const char *session, const json_t *wish, struct error *err)
{
    AUTO_JSON json_t *link = call(api, "POST", session, "previews", wish, err);

    if (!link)
        return false;

    const char *url = listing_text(link, "url");
    AUTO_FREE char *shown = console_excerpt(bytes_of(url), strlen(url));
    puts(shown);
    return true;
}

static bool print_every_link(struct api *api, const char *session, json_t *wish, struct error *err)
{
    AUTO_JSON json_t *reply = call(api, "GET", session, "ports", NULL, err);
    const json_t *ports = json_object_get(reply, "ports");

    if (reply && json_array_size(ports) == 0)
        return error_set(err, ERROR_NOT_FOUND,
                         "nothing listens in that session: start a server, or name its port");
    for (size_t i = 0; i < json_array_size(ports); i++) {
        json_object_set(wish, "port", json_object_get(json_array_get(ports, i), "port"));
        if (!print_link(api, session, wish, err))
            return false;
    }
    return reply != NULL;
}

/* With NULL for `wish`, it revokes. */
static bool act(const struct server_options *options, const char *prefix, json_t *wish,
                struct error *err)
{
    AUTO_SERVER struct server server = {0};
    AUTO_FREE char *id =
        server_choose(&server, options, err) ? listing_resolve(server.api, prefix, err) : NULL;

    if (!id)
        return false;

    AUTO_FREE char *session = listing_path(id);
    if (wish)
        return json_object_get(wish, "port") ? print_link(server.api, session, wish, err)
                                             : print_every_link(server.api, session, wish, err);

    AUTO_JSON json_t *reply = call(server.api, "DELETE", session, "previews", NULL, err);
    return reply != NULL;
}

int client_preview(const char *program, int argc, char **argv)
{
    AUTO_STRINGS struct string_list words = {0};
    AUTO_JSON json_t *wish = json_object();
    struct server_options options = {0};
    const char *expiry = NULL;
    bool revokes = false;
    const struct flag flags[] = {
        {"expires", 0, "SECONDS", "How long a link lasts (3600)", .value = &expiry},
        {"revoke", 0, NULL, "End all of the session's links instead", .is_on = &revokes},
        SERVER_FLAGS(options, SERVER_URL_HELP),
        {0},
    };
    const struct usage usage = {
        "preview [OPTION]... SESSION [PORT]",
        "Print a link that opens a port of a server's session in a browser. With no port, print\n"
        "one for each on which something listens.\n\n" SERVER_TOKEN_HELP,
        flags, &words};
    struct error err;
    int status;

    if (!cli_parse(&usage, argc, argv, &status))
        return status;
    if (words.count < 1 || words.count > 2)
        return cli_misuse(argv[0], "give a session, as 'cellblock ps' lists them, and any port");
    if (revokes && (words.count > 1 || expiry))
        return cli_misuse(argv[0], "--revoke takes only a session");
    if ((words.count > 1 && !set_number(wish, "port", words.items[1])) ||
        (expiry && !set_number(wish, "expires_s", expiry)))
        return cli_misuse(argv[0], "a port and --expires are whole numbers");
    if (act(&options, words.items[0], revokes ? NULL : wish, &err))
        return EXIT_SUCCESS;
    console_say("%s", err.message);
    return EXIT_FAILURE;
}
