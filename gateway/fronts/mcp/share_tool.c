/* The tool that hands the user a file, or a server's page. */

#include "gateway/fronts/common/file_link.h"
#include "gateway/fronts/common/preview_link.h"
#include "gateway/fronts/mcp/host_copy.h"
#include "gateway/fronts/mcp/later.h"
#include "gateway/fronts/mcp/session_choice.h"
#include "gateway/fronts/mcp/tools.h"
#include "protocol/base/alloc.h"
#include "protocol/base/json_field.h"

enum {
    MAX_PORTS_SHOWN = 20
};

static void show_link(struct answer *answer, const json_t *link, const char *name)
{
    const char *url = json_string_value(json_object_get(link, "url"));

    buffer_format(&answer->text, "Give the user this whole link: %s\nIt works until %.16sZ.", url,
                  json_string_value(json_object_get(link, "expires_at")));
    answer_set_link(answer, url, name);
}

static void describe_ports(struct answer *answer, const struct outcome *outcome)
{
    AUTO_BUFFER struct buffer ports = {0};

    for (size_t i = 0; i < json_array_size(outcome->ports) && i < MAX_PORTS_SHOWN; i++) {
        buffer_format(&ports, "%s%lld", i > 0 ? ", " : "",
                      json_integer_value(json_array_get(outcome->ports, i)));
    }
    answer_note(answer, "Ports that have a server now: %s", ports.data ?: "none");
}

static bool share_port(const struct mcp_call *call, const struct found *found,
                       struct preview_wish wish, struct error *err)
{
    const struct mcp_options *options = &call->mcp->options;
    const struct mcp_client *client = call->client;
    AUTO_FREE char *page = wish.path && wish.path[0] != '/' ? alloc_format("/%s", wish.path) : NULL;

    wish.path = page ?: wish.path;
    if (options->open_previews && !options->open_previews(options->previews, err))
        return false;

    AUTO_JSON json_t *link = preview_link_new(options->previews, client->request, client->caller,
                                              found->record->id.text, wish, err);
    if (!link)
        return false;
    show_link(&call->exchange->answer, link, "Preview");
    return tool_answer_later(call, ops_list_ports(call->mcp->manager, client->caller, found, err),
                             NULL, describe_ports);
}

struct linking {
    struct exchange *exchange;
    struct pending *pending;
    char *base;
    int64_t expires_s;
};

static void linking_clear(void *context)
{
    struct linking *linking = context;

    pending_cancel(linking->pending);
    free(linking->base);
}

static void on_found(const struct outcome *outcome, void *context)
{
    struct linking *linking = context;
    struct exchange *exchange = linking->exchange;
    const struct file_entry *entry = outcome->failure ? NULL : outcome->files->entries;
    struct error err;
    AUTO_JSON json_t *link =
        entry ? file_link_new(exchange->mcp->options.previews, linking->base, exchange->caller,
                              exchange->answer.session.text, entry, linking->expires_s, &err)
              : NULL;

    linking->pending = NULL;
    if (!link) {
        answer_fail(exchange, outcome->failure ?: &err);
        return;
    }
    show_link(&exchange->answer, link, file_entry_name(entry));
    answer_send(exchange);
}

static bool share_file(const struct mcp_call *call, const struct found *found, const char *path,
                       int64_t expires_s, struct error *err)
{
    static const struct work_class class = {.clear = linking_clear};
    const struct mcp *mcp = call->mcp;
    AUTO_WORKSPACE struct workspace workspace =
        ops_workspace_for(mcp->manager, found, found_profile(found, mcp->options.profiles), path);

    if (mcp->options.is_local)
        return host_copy_answer(call, &workspace, path, err);
    if (!call->client->request)
        return error_set(err, ERROR_CONFLICT, "the session was busy; call again");

    struct linking *linking = exchange_begin_work(call->exchange, &class, sizeof(*linking));
    *linking = (struct linking){
        call->exchange, file_link_find(&workspace, path, err),
        file_link_base(mcp->options.previews, call->client->request, mcp->base_url), expires_s};
    if (linking->pending)
        pending_then(linking->pending, on_found, linking);
    return linking->pending != NULL;
}

/* Some models fill in every argument, so a 0 is none. */
static bool share(const struct mcp_call *call, struct error *err)
{
    AUTO_FOUND struct found found = {0};
    struct preview_wish wish = {0};

    if (!choice_find_existing(call, &found, err) ||
        !tool_read_name(call, "path", &wish.path, err) ||
        !json_field_integer(call->arguments, "port", 0, UINT16_MAX, &wish.port, err) ||
        !json_field_integer(call->arguments, "expires_s", 0, LINK_LONGEST_EXPIRY_S, &wish.expires_s,
                            err))
        return false;
    if (!wish.path && wish.port == 0)
        return error_set(err, ERROR_INVALID, "give a file's \"path\", or a server's \"port\"");
    return wish.port > 0
               ? share_port(call, &found, wish, err)
               : share_file(call, &found, wish.path, wish.expires_s ?: LINK_DEFAULT_EXPIRY_S, err);
}

const struct tool tool_share = {
    "share",
    "Get a link for the user, to a file that you made or to a web server in the sandbox.",
    TOOL_ADDS,
    (const struct argument[]){
        {"path", "string", OPTIONAL, "The file or, with port, the page"},
        {"port", "integer", OPTIONAL, NULL},
        {"expires_s", "integer", OPTIONAL, "(3600)"},
        {0},
    },
    share,
};
