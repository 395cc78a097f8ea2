/* `token`, `nodes` and `drain`. */

#include <stdlib.h>
#include <unistd.h>

#include "gateway/cli/cli.h"
#include "gateway/client/commands.h"
#include "gateway/client/console.h"
#include "gateway/client/listing.h"
#include "gateway/client/server.h"
#include "gateway/client/table.h"
#include "protocol/base/alloc.h"
#include "protocol/base/json_field.h"

typedef void reply_writer(const json_t *reply, struct buffer *out);

struct column {
    const char *heading;
    const char *key;
};

static char *cell_of(const json_t *value)
{
    AUTO_BUFFER struct buffer joined = {0};

    if (json_is_boolean(value))
        return alloc_string(json_is_true(value) ? "yes" : "no");
    if (json_is_integer(value))
        return alloc_format("%lld", json_integer_value(value));
    for (size_t i = 0; i < json_array_size(value); i++)
        buffer_format(&joined, "%s%s", i ? "," : "",
                      json_string_value(json_array_get(value, i)) ?: "");
    return json_is_array(value) ? buffer_take(&joined) : alloc_string(json_string_value(value));
}

static void write_table(const json_t *models, const struct column *columns, size_t count,
                        struct buffer *out)
{
    AUTO_STRINGS struct string_list cells = {0};

    for (size_t i = 0; i < count; i++)
        string_list_add(&cells, columns[i].heading);
    for (size_t row = 0; row < json_array_size(models); row++) {
        for (size_t i = 0; i < count; i++)
            table_add_cell(&cells,
                           cell_of(json_object_get(json_array_get(models, row), columns[i].key)));
    }
    table_write(&cells, count, out);
}

static void write_json(const json_t *reply, struct buffer *out)
{
    AUTO_FREE char *text = json_to_text(reply);

    buffer_format(out, "%s\n", text);
}

/* `write_reply` may be NULL. Returns the exit status. */
static int ask(const struct server_options *options, const char *method, const char *path,
               const json_t *body, reply_writer *write_reply)
{
    AUTO_SERVER struct server server = {0};
    AUTO_BUFFER struct buffer text = {0};
    struct error err;
    AUTO_JSON json_t *reply = server_choose(&server, options, &err)
                                  ? api_json(server.api, method, path, body, &err)
                                  : NULL;

    if (reply && write_reply)
        write_reply(reply, &text);
    if (reply && console_write(STDOUT_FILENO, buffer_bytes(&text), &err))
        return EXIT_SUCCESS;
    console_say("%s", err.message);
    return EXIT_FAILURE;
}

/* Leaves the body alone if `text` is NULL. What is no number is for the server to refuse. */
static void set_number(json_t *body, const char *key, const char *text)
{
    if (text)
        json_object_set_new(body, key,
                            json_loads(text, JSON_DECODE_ANY, NULL) ?: json_lossy_string(text));
}

static void write_tokens(const json_t *reply, struct buffer *out)
{
    static const struct column columns[] = {
        {"NAME", "name"},
        {"SOURCE", "source"},
        {"ADMIN", "admin"},
        {"METRICS_ONLY", "metrics_only"},
        {"PROFILES", "profiles"},
        {"SESSIONS", "max_sessions"},
        {"MEMORY_MB", "max_memory_mb"},
        {"CREATED", "created_at"},
    };

    write_table(json_object_get(reply, "tokens"), columns, ARRAY_LEN(columns), out);
}

static void write_secret(const json_t *reply, struct buffer *out)
{
    buffer_format(out, "%s\n", listing_text(reply, "token"));
}

/* A token that has revoked itself cannot ask. */
static void warn_of_silent_nodes(const struct server_options *options)
{
    AUTO_SERVER struct server server = {0};
    struct error err;
    AUTO_JSON json_t *reply = server_choose(&server, options, &err)
                                  ? api_json(server.api, "GET", "/v1/nodes", NULL, &err)
                                  : NULL;
    size_t index;
    json_t *node;

    json_array_foreach (json_object_get(reply, "nodes"), index, node) {
        if (!json_is_true(json_object_get(node, "answers")))
            console_say("the node %s did not answer, and will hear of it when it is back",
                        listing_text(node, listing_text(node, "name")[0] ? "name" : "address"));
    }
}

struct rights {
    bool is_admin;
    bool is_monitor;
    struct string_list profiles;
    const char *max_sessions;
    const char *max_memory_mb;
};

static void rights_clear(struct rights *rights)
{
    string_list_clear(&rights->profiles);
}

static json_t *write_rights(const struct rights *rights)
{
    json_t *body = json_object();

    if (rights->is_admin)
        json_object_set_new(body, "admin", json_true());
    if (rights->is_monitor)
        json_object_set_new(body, "metrics_only", json_true());
    if (rights->profiles.count > 0)
        json_object_set_new(body, "profiles", json_array());
    for (size_t i = 0; i < rights->profiles.count; i++)
        json_array_append_new(json_object_get(body, "profiles"),
                              json_lossy_string(rights->profiles.items[i]));
    set_number(body, "max_sessions", rights->max_sessions);
    set_number(body, "max_memory_mb", rights->max_memory_mb);
    return body;
}

int client_token(const char *program, int argc, char **argv)
{
    AUTO_STRINGS struct string_list words = {0};
    CLEANUP(rights_clear) struct rights rights = {0};
    struct server_options options = {0};
    bool wants_json = false;
    const struct flag flags[] = {
        {"admin", 0, NULL, "It sees and acts on every token's sessions", .is_on = &rights.is_admin},
        {"metrics-only", 0, NULL, "It reads /metrics, and nothing else",
         .is_on = &rights.is_monitor},
        {"profile", 0, "NAME", "It may use only this profile; may be repeated",
         .values = &rights.profiles},
        {"max-sessions", 0, "N", "Its running sessions", .value = &rights.max_sessions},
        {"max-memory-mb", 0, "N", "The sum of their memory limits", .value = &rights.max_memory_mb},
        {"json", 0, NULL, "Print the server's answer, as JSON", .is_on = &wants_json},
        SERVER_FLAGS(options, SERVER_URL_HELP),
        {0},
    };
    const struct usage usage = {
        "token [OPTION]... list | create NAME | revoke NAME",
        "List, make and revoke a server's tokens, as its admin. 'create' prints the new token,\n"
        "which the server cannot show again. 'revoke' closes that token's connections, and leaves\n"
        "its sessions and files, for a new token of the same name.\n\n" SERVER_TOKEN_HELP,
        flags, &words};
    int status;

    if (!cli_parse(&usage, argc, argv, &status))
        return status;

    const char *verb = words.count > 0 ? words.items[0] : "";
    AUTO_JSON json_t *body = write_rights(&rights);

    if (strcmp(verb, "create") == 0 && words.count == 2) {
        json_object_set_new(body, "name", json_lossy_string(words.items[1]));
        return ask(&options, "POST", "/v1/tokens", body, wants_json ? write_json : write_secret);
    }
    if (json_object_size(body) > 0)
        return cli_misuse(argv[0], "only 'create NAME' takes a token's rights");
    if (strcmp(verb, "list") == 0 && words.count == 1)
        return ask(&options, "GET", "/v1/tokens", NULL, wants_json ? write_json : write_tokens);
    if (strcmp(verb, "revoke") != 0 || words.count != 2)
        return cli_misuse(argv[0], "give 'list', 'create NAME' or 'revoke NAME'");

    AUTO_FREE char *name = address_escape(words.items[1]);
    AUTO_FREE char *path = alloc_format("/v1/tokens/%s", name);
    status = ask(&options, "DELETE", path, NULL, NULL);
    if (status == EXIT_SUCCESS)
        warn_of_silent_nodes(&options);
    return status;
}

static void write_nodes(const json_t *reply, struct buffer *out)
{
    static const struct column columns[] = {
        {"NODE", "name"},         {"ADDRESS", "address"},   {"ANSWERS", "answers"},
        {"HAS_ROOM", "has_room"}, {"DRAINING", "draining"}, {"SESSIONS", "sessions"},
        {"TROUBLE", "trouble"},
    };

    write_table(json_object_get(reply, "nodes"), columns, ARRAY_LEN(columns), out);
}

int client_nodes(const char *program, int argc, char **argv)
{
    struct server_options options = {0};
    bool wants_json = false;
    const struct flag flags[] = {
        {"json", 0, NULL, "Print all that is known of them, as JSON", .is_on = &wants_json},
        SERVER_FLAGS(options, SERVER_URL_HELP),
        {0},
    };
    const struct usage usage = {
        "nodes [OPTION]...",
        "List the nodes of a server's cluster, as its admin. The one that answers comes "
        "first.\n\n" SERVER_TOKEN_HELP,
        flags, NULL};
    int status;

    if (!cli_parse(&usage, argc, argv, &status))
        return status;
    return ask(&options, "GET", "/v1/nodes", NULL, wants_json ? write_json : write_nodes);
}

static void write_drain(const json_t *reply, struct buffer *out)
{
    const json_t *move = json_object_get(reply, "move");

    buffer_format(out, "%s; sessions running: %lld",
                  json_is_true(json_object_get(reply, "draining")) ? "draining" : "not draining",
                  json_integer_value(json_object_get(reply, "sessions")));
    if (move)
        buffer_format(out, "; moved: %lld; left: %lld",
                      json_integer_value(json_object_get(move, "moved")),
                      json_integer_value(json_object_get(move, "left")));
    if (listing_text(move, "trouble")[0])
        buffer_format(out, " (%s)", listing_text(move, "trouble"));
    buffer_add(out, "\n");
}

int client_drain(const char *program, int argc, char **argv)
{
    AUTO_STRINGS struct string_list words = {0};
    struct server_options options = {0};
    const char *wait_s = NULL;
    bool moves = false, exits = false, cancels = false, only_asks = false;
    const struct flag flags[] = {
        {"move", 0, NULL, "Hand its sessions to the other nodes", .is_on = &moves},
        {"wait", 0, "SECONDS", "How long running cells may hold a move back (300)",
         .value = &wait_s},
        {"exit", 0, NULL, "Have it exit once no session is left", .is_on = &exits},
        {"cancel", 0, NULL, "Have it take sessions again", .is_on = &cancels},
        {"status", 0, NULL, "Only say how it stands", .is_on = &only_asks},
        SERVER_FLAGS(options, SERVER_URL_HELP),
        {0},
    };
    const struct usage usage = {"drain [OPTION]... [NODE]",
                                "Have a server start no more sessions, as its admin. In a cluster, "
                                "that is the named node,\n"
                                "or else the one that the URL reaches.\n\n" SERVER_TOKEN_HELP,
                                flags, &words};
    int status;

    if (!cli_parse(&usage, argc, argv, &status))
        return status;
    if (words.count > 1)
        return cli_misuse(argv[0], "name one node at most");
    if (cancels + only_asks + (moves || exits || wait_s) > 1)
        return cli_misuse(argv[0], "--cancel and --status rule out the other options");

    AUTO_FREE char *node = address_escape(words.count > 0 ? words.items[0] : "");
    AUTO_FREE char *path = alloc_format("/v1/drain?node=%s", node);
    AUTO_JSON json_t *body = json_pack("{sb sb}", "move", moves, "exit", exits);

    set_number(body, "wait_s", wait_s);
    if (cancels || only_asks)
        return ask(&options, cancels ? "DELETE" : "GET", path, NULL, write_drain);
    return ask(&options, "PUT", path, body, write_drain);
}
