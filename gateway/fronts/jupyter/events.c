#include "gateway/fronts/jupyter/events.h"

#include "gateway/fronts/jupyter/placements.h"
#include "gateway/fronts/jupyter/routes.h"
#include "gateway/fronts/jupyter/workspace_choice.h"
#include "gateway/http/response.h"
#include "gateway/http/websocket.h"
#include "protocol/base/alloc.h"
#include "protocol/base/json_field.h"

#define CONTENTS_SCHEMA "https://events.jupyter.org/jupyter_server/contents_service/v1"
#define KERNEL_SCHEMA "https://events.jupyter.org/jupyter_server/kernel_actions/v1"

enum {
    MAX_MESSAGE_BYTES = 4096, /* from a subscriber, which has nothing to say */
    MAX_EVENT_BYTES = 16384,
    CLOSE_TRY_LATER = 1013,
};

struct subscriber {
    LIST_ENTRY(subscriber) entry;
    char *owner;
    char *workspace;
    struct websocket *socket;
};

static void subscriber_free(void *context)
{
    struct subscriber *subscriber = context;

    LIST_REMOVE(subscriber, entry);
    free(subscriber->owner);
    free(subscriber->workspace);
    free(subscriber);
}

/* Takes over `event`. `workspace` is NULL for any. */
static void tell(struct registry *registry, const char *owner, const char *workspace, json_t *event)
{
    AUTO_JSON json_t *own = event;

    for (struct subscriber *each = LIST_FIRST(&registry->subscribers), *next; each; each = next) {
        next = LIST_NEXT(each, entry);
        if (strcmp(each->owner, owner) != 0 ||
            (workspace && strcmp(each->workspace, workspace) != 0))
            continue;
        if (websocket_is_writable(each->socket)) {
            char *text = json_to_text(own);
            struct bytes message = bytes_of(text);

            websocket_send(each->socket, false, &message, 1, free, text);
        } else {
            websocket_close(each->socket, CLOSE_TRY_LATER, "too many events are unread");
            subscriber_free(each);
        }
    }
}

void events_tell_of_contents(struct registry *registry, const char *owner, const char *workspace,
                             const char *action, const char *path, const char *source_path)
{
    tell(registry, owner, workspace,
         json_pack("{ss ss so so*}", "schema_id", CONTENTS_SCHEMA, "action", action, "path",
                   json_lossy_string(path), "source_path",
                   source_path ? json_lossy_string(source_path) : NULL));
}

void events_tell_of_kernel(const struct served *served, enum kernel_action action)
{
    static const struct {
        const char *name;
        const char *outcome;
    } words[] = {
        [KERNEL_ACTION_START] = {"start", "started"},
        [KERNEL_ACTION_INTERRUPT] = {"interrupt", "interrupted"},
        [KERNEL_ACTION_RESTART] = {"restart", "restarted"},
        [KERNEL_ACTION_SHUTDOWN] = {"shutdown", "shutdown"},
    };

    if (LIST_EMPTY(&served->registry->subscribers))
        return;
    tell(served->registry, session_owner(kernel_session(served->kernel)), NULL,
         json_pack("{ss ss ss ss ss so}", "schema_id", KERNEL_SCHEMA, "action", words[action].name,
                   "kernel_id", served->id, "kernel_name", kernel_spec(served->kernel)->name,
                   "status", "success", "msg",
                   json_sprintf("Kernel %s was %s.", served->id, words[action].outcome)));
}

static void ignore_message(struct bytes message, bool binary, void *context)
{
}

static void ignore_room(void *context)
{
}

static bool subscribe(const struct call *call, struct error *err)
{
    static const struct websocket_handlers handlers = {ignore_message, ignore_room,
                                                       subscriber_free};
    struct registry *registry = call->front;
    struct subscriber *subscriber = alloc_zeroed(sizeof(*subscriber));
    struct websocket_options options = {.max_message_bytes = MAX_MESSAGE_BYTES,
                                        .ping_interval_ms =
                                            (int64_t)(registry->options->ping_interval_s * 1000),
                                        .handlers = &handlers,
                                        .context = subscriber};

    subscriber->owner = alloc_string(call->caller->name);
    subscriber->workspace = alloc_string(workspace_choice_name(call->request));
    LIST_INSERT_HEAD(&registry->subscribers, subscriber, entry);
    subscriber->socket = websocket_accept(call->request, &options);
    if (!subscriber->socket)
        subscriber_free(subscriber);
    return true;
}

static bool emit(const struct call *call, struct error *err)
{
    const json_t *version = json_object_get(call->body, "version");
    const char *schema = "";
    json_t *data = NULL;

    if (!json_field_string(call->body, "schema_id", &schema, err) ||
        !json_field_require(call->body, "data", err) ||
        !json_field_object(call->body, "data", &data, err))
        return false;
    if (strcmp(schema, CONTENTS_SCHEMA) != 0 && strcmp(schema, KERNEL_SCHEMA) != 0)
        return error_set(err, ERROR_INVALID,
                         "\"schema_id\" must be " CONTENTS_SCHEMA " or " KERNEL_SCHEMA);
    if (json_integer_value(version) != 1 && strcmp(json_string_value(version) ?: "", "1") != 0)
        return error_set(err, ERROR_INVALID, "\"version\" must be 1");
    if (!json_is_string(json_object_get(data, "action")))
        return error_set(err, ERROR_INVALID, "\"data\" needs an \"action\"");
    if (json_dumpb(data, NULL, 0, JSON_COMPACT) > MAX_EVENT_BYTES)
        return error_set(err, ERROR_TOO_LARGE, "\"data\" is over %d bytes", MAX_EVENT_BYTES);
    json_object_set_new(data, "schema_id", json_string(schema));
    tell(call->front, call->caller->name, workspace_choice_name(call->request), json_incref(data));
    http_respond_empty(call->request, 204);
    return true;
}

const struct route event_routes[] = {
    {"GET", "/api/events/subscribe", 0, subscribe, &by_chosen_workspace},
    {"POST", "/api/events", ROUTE_JSON, emit, &by_chosen_workspace},
    {0},
};
