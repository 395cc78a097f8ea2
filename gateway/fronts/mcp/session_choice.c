#include "gateway/fronts/mcp/session_choice.h"

#include "gateway/fronts/mcp/arguments.h"
#include "protocol/base/alloc.h"
#include "protocol/base/json_field.h"
#include "sessions/kernelspec/public.h"

enum {
    BUILD_WAIT_S = 45 /* many clients give a call a minute */
};

static bool is_named(const struct mcp_client *client)
{
    return client->name && client->name[0];
}

bool choice_has_default(const struct mcp_client *client)
{
    return is_named(client) || (client->scope && client->scope[0]);
}

bool choice_is_by_id(const struct mcp_client *client)
{
    return !choice_has_default(client) ||
           (revision_is_stateless(client->revision) && !is_named(client));
}

/* A default session is found again by an idempotency key, which belongs to its owner and outlives
 * the gateway. No header can hold a line break, so no other request can bear this one. */
char *choice_default_key(const struct mcp_client *client)
{
    const char *profile = client->profile ?: "";
    const char *kernel = client->kernel ?: "";

    if (!choice_has_default(client))
        return NULL;
    return is_named(client) ? alloc_format("mcp\n%s\n%s\n%s", profile, kernel, client->name)
                            : alloc_format("mcp\n%s\n%s\n\n%s", profile, kernel, client->scope);
}

static bool find_default(const struct mcp *mcp, const struct mcp_client *client,
                         struct found *found, struct error *err)
{
    AUTO_FREE char *key = choice_default_key(client);

    if (!key) {
        error_set(err, ERROR_NOT_FOUND, CHOICE_MISSING);
        return false;
    }
    if (ops_find_by_key(mcp->manager, client->caller, &(struct idempotency){.key = key}, found,
                        err))
        return true;
    if (err->kind == ERROR_NOT_FOUND)
        error_set(err, ERROR_NOT_FOUND, "the default session has not been started");
    return false;
}

static bool use(const struct mcp_call *call, const struct found *found)
{
    if (found->session)
        session_touch(found->session);
    call->exchange->answer.session = found->record->id;
    return true;
}

static bool look_up(const struct mcp_call *call, const char *id, struct found *found,
                    struct error *err)
{
    return ops_find(call->mcp->manager, call->client->caller, id, found, err) && use(call, found);
}

/* With what a model needs to recover. */
static bool look_up_given(const struct mcp_call *call, const char *id, struct found *found,
                          struct error *err)
{
    if (look_up(call, id, found, err))
        return true;
    if (err->kind == ERROR_NOT_FOUND) {
        error_set(err, ERROR_NOT_FOUND,
                  "there is no session %.64s: it was closed, has expired or never was. %s", id,
                  choice_has_default(call->client) ? "Leave out \"session\" to use the default one"
                                                   : "Call new_session for another");
    }
    return false;
}

bool choice_find_existing(const struct mcp_call *call, struct found *found, struct error *err)
{
    const char *id = NULL;

    if (!tool_read_name(call, "session", &id, err))
        return false;
    if (id)
        return look_up_given(call, id, found, err);
    return find_default(call->mcp, call->client, found, err) && use(call, found);
}

/* Sets the request's profile, for a session like `like` if that is not NULL. */
static bool provide(const struct mcp_call *call, const struct record *like,
                    struct session_request *request, struct pending **building, struct error *err)
{
    const struct mcp_client *client = call->client;
    const struct mcp_options *options = &call->mcp->options;
    AUTO_STRINGS struct string_list words = {0};

    *request = (struct session_request){
        .profile =
            owner_choose_profile(client->caller, options->profiles,
                                 like ? record_setting(like, "profile") : client->profile, err),
        .owner = client->caller,
        .kernel =
            (like ? record_setting(like, "kernel") : client->kernel) ?: options->default_kernel};
    if (!request->profile || !json_field_strings(call->arguments, "packages", &words, err))
        return false;

    json_t *image = json_object_get(call->arguments, "image");
    AUTO_JSON json_t *wishes =
        json_pack("{so sO*}", "packages", package_wish_of_words(&words), "image", image);
    struct provide_plan plan = {.wishes = wishes, .wait_s = BUILD_WAIT_S};

    if (like && words.count == 0 && !json_is_string(image))
        plan.recorded = json_object_get(like->settings, "environment");
    return ops_provide(call->mcp->manager, request, plan, building, err);
}

struct pending *choice_await_environment(const struct mcp_call *call)
{
    AUTO_FOUND struct found like = {0};
    struct session_request request;
    struct pending *building = NULL;
    const char *id = NULL;
    struct error err;

    if (tool_read_name(call, "session", &id, &err) && (!id || look_up(call, id, &like, &err)))
        provide(call, like.record, &request, &building, &err);
    return building;
}

/* `like` and `key` may be NULL. */
static struct session *create(const struct mcp_call *call, const struct record *like,
                              const char *key, bool is_provisional, struct error *err)
{
    const struct mcp *mcp = call->mcp;
    const struct mcp_options *options = &mcp->options;
    struct session_request request;
    struct pending *building = NULL;

    if (!provide(call, like, &request, &building, err)) {
        pending_cancel(building); /* see choice_await_environment */
        return NULL;
    }

    const char *named = like ? record_setting(like, "kernel") : call->client->kernel;
    AUTO_FREE char *kernel = catalog_choose(request.profile, named, options->default_kernel);
    AUTO_JSON json_t *metadata = json_pack("{ss}", "mcp", call->client->name ?: "default");

    request.kernel = kernel;
    request.metadata = metadata;
    request.idempotency.key = key;
    request.is_provisional = is_provisional;

    struct session *session = ops_create(mcp->manager, &request, NULL, err);

    if (session && options->is_local)
        session_hold(session);
    return session;
}

bool choice_find(const struct mcp_call *call, struct found *found, struct error *err)
{
    const char *id = NULL;

    if (choice_find_existing(call, found, err))
        return true;
    if (err->kind != ERROR_NOT_FOUND || !tool_read_name(call, "session", &id, err) || id)
        return false;

    AUTO_FREE char *key = choice_default_key(call->client);
    struct session *session = create(call, NULL, key, false, err);

    if (session && !key) {
        answer_note(&call->exchange->answer,
                    "This call named no session, so it got a new, empty one. To go on with its "
                    "variables and files, pass \"session\": \"%s\"",
                    session_id(session));
    }
    return session && look_up(call, session_id(session), found, err);
}

struct session *choice_start_another(const struct mcp_call *call, bool is_provisional,
                                     struct error *err)
{
    AUTO_FOUND struct found like = {0};
    const char *id = NULL;

    if (!tool_read_name(call, "session", &id, err) || (id && !look_up_given(call, id, &like, err)))
        return NULL;

    struct session *session = create(call, like.record, NULL, is_provisional, err);
    if (session)
        call->exchange->answer.session = session_record(session)->id;
    return session;
}

/* It does not stop at once, because the client may have passed its id on. */
void choice_leave(const struct mcp *mcp, const struct mcp_client *client)
{
    AUTO_FOUND struct found found = {0};

    if (!is_named(client) && find_default(mcp, client, &found, &(struct error){0}) && found.session)
        session_shorten_idle_time(found.session);
}

struct session *choice_find_running(const struct mcp_call *call, struct error *err)
{
    AUTO_FOUND struct found found = {0};

    if (!choice_find(call, &found, err))
        return NULL;
    if (found.session || saved_manifest(found.record)) {
        ops_wake(call->mcp->manager, call->client->caller, &found, call->mcp->options.profiles,
                 err);
        return found.session && !session_is_saving(found.session) ? found.session : NULL;
    }
    if (!ops_resume_as_usual(call->mcp->manager, call->client->caller, &found,
                             call->mcp->options.profiles, err))
        return NULL;
    answer_note(&call->exchange->answer,
                "The session had stopped (%s), and was started again. Its variables are gone; its "
                "files and cells are kept",
                found.record->stop_reason ?: "for no known reason");
    return found.session;
}
