/* `diff` and `apply`. */

#include <ctype.h>
#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

#include "gateway/cli/cli.h"
#include "gateway/client/commands.h"
#include "gateway/client/console.h"
#include "gateway/client/listing.h"
#include "gateway/client/server.h"
#include "protocol/base/alloc.h"
#include "protocol/base/json_field.h"

/* A terminal would act on a control character, and so could hide a line from whoever reviews it. */
static void add_visibly(struct bytes text, const char *spared, struct buffer *out)
{
    for (size_t i = 0; i < text.len; i++) {
        unsigned char byte = (unsigned char)text.data[i];

        if (iscntrl(byte) && !(byte && strchr(spared, byte)))
            buffer_format(out, "^%c", byte ^ 0x40);
        else
            buffer_append(out, bytes_slice(text, i, i + 1));
    }
}

static bool print_piece(struct bytes piece, void *context, struct error *err)
{
    AUTO_BUFFER struct buffer shown = {0};

    if (!isatty(STDOUT_FILENO))
        return console_write(STDOUT_FILENO, piece, err);
    add_visibly(piece, "\t\n", &shown);
    return console_write(STDOUT_FILENO, buffer_bytes(&shown), err);
}

/* Takes over `reply`, which is NULL after a failure. A slow answer fails only in its body. */
static bool print_changes(json_t *reply, struct error *err)
{
    AUTO_JSON json_t *owned = reply;
    const json_t *changes = json_object_get(reply, "changes");
    AUTO_BUFFER struct buffer lines = {0};

    if (!changes)
        return reply && error_set(err, ERROR_FAILED, "%s", listing_text(reply, "message"));
    for (size_t i = 0; i < json_array_size(changes); i++) {
        const json_t *change = json_array_get(changes, i);

        buffer_format(&lines, "%-9s", listing_text(change, "kind"));
        add_visibly(bytes_of(listing_text(change, "path")), "", &lines);
        buffer_add(&lines, "\n");
    }
    return console_write(STDOUT_FILENO, buffer_bytes(&lines), err);
}

static bool locate(struct server *server, const struct server_options *options, const char *prefix,
                   struct buffer *route, struct error *err)
{
    AUTO_FREE char *id =
        server_choose(server, options, err) ? listing_resolve(server->api, prefix, err) : NULL;
    AUTO_FREE char *session = id ? listing_path(id) : NULL;

    if (session)
        buffer_format(route, "%s/changes", session);
    return session != NULL;
}

static bool show(const struct server_options *options, const struct string_list *operands,
                 bool lists, struct error *err)
{
    AUTO_SERVER struct server server = {0};
    AUTO_BUFFER struct buffer route = {0};

    if (!locate(&server, options, operands->items[0], &route, err))
        return false;
    buffer_format(&route, "?format=%s%s", lists ? "json" : "diff",
                  operands->count > 1 ? "&path=" : "");
    for (const char *at = operands->items[1]; at && *at; at++)
        buffer_format(&route, "%%%02X", (unsigned char)*at);
    if (lists)
        return print_changes(api_json(server.api, "GET", route.data, NULL, err), err);
    return api_send(server.api, &(struct api_request){"GET", route.data, .take = print_piece}, err);
}

int client_diff(const char *program, int argc, char **argv)
{
    AUTO_STRINGS struct string_list operands = {0};
    struct server_options options = {0};
    bool lists = false;
    const struct flag flags[] = {
        {"list", 'l', NULL, "Print only each change's kind and path", .is_on = &lists},
        SERVER_FLAGS(options, SERVER_URL_HELP),
        {0},
    };
    const struct usage usage = {
        "diff [OPTION]... SESSION [PATH]",
        "Print what a server's session has changed in a cow mount, as a patch that 'git apply'\n"
        "takes in the mounted folder. PATH is a file or a directory, in the jail or relative to\n"
        "the mount. The start of an id is enough if only one session has it.\n\n" SERVER_TOKEN_HELP,
        flags, &operands};
    struct error err;
    int status;

    if (!cli_parse(&usage, argc, argv, &status))
        return status;
    if (operands.count < 1 || operands.count > 2)
        return cli_misuse(argv[0],
                          "give a session, as 'cellblock ps' lists them, and a path at most");
    if (show(&options, &operands, lists, &err))
        return EXIT_SUCCESS;
    if (err.errnum != EPIPE)
        console_say("%s", err.message);
    return EXIT_FAILURE;
}

static bool apply(const struct server_options *options, const struct string_list *operands,
                  struct error *err)
{
    const struct string_list paths = {operands->items + 1, operands->count - 1};
    AUTO_JSON json_t *body = json_object();
    AUTO_SERVER struct server server = {0};
    AUTO_BUFFER struct buffer route = {0};

    if (paths.count > 0 && json_object_set_new(body, "paths", string_list_to_json(&paths)) < 0)
        return error_set(err, ERROR_INVALID, "a path is not UTF-8; name its directory");
    if (!locate(&server, options, operands->items[0], &route, err))
        return false;
    buffer_add(&route, "/apply");
    return print_changes(api_json(server.api, "POST", route.data, body, err), err);
}

int client_apply(const char *program, int argc, char **argv)
{
    AUTO_STRINGS struct string_list operands = {0};
    struct server_options options = {0};
    const struct flag flags[] = {SERVER_FLAGS(options, SERVER_URL_HELP), {0}};
    const struct usage usage = {
        "apply [OPTION]... SESSION [PATH]...",
        "Write what a server's session has changed in its cow mounts to the host, and list it.\n"
        "Nothing is written if one of those files has changed on the host meanwhile. It needs an\n"
        "admin's token. SESSION and PATH are as for 'cellblock diff'.\n\n" SERVER_TOKEN_HELP,
        flags, &operands};
    struct error err;
    int status;

    if (!cli_parse(&usage, argc, argv, &status))
        return status;
    if (operands.count == 0)
        return cli_misuse(argv[0], "give a session, as 'cellblock ps' lists them");
    if (apply(&options, &operands, &err))
        return EXIT_SUCCESS;
    console_say("%s", err.message);
    return EXIT_FAILURE;
}
