#include "gateway/mcp/session_choice.h"

#include "gateway/api/action.h"
#include "gateway/mcp/tools.h"
#include "protocol/base/alloc.h"
#include "protocol/base/json_field.h"
#include "sessions/catalog.h"

/* A default session is found again by an idempotency key, which belongs to its owner and outlives
 * the gateway. No header can hold a line break, so no other request can bear this one. */
char *choice_default_key(const struct mcp_client *client)
{
    return alloc_format("mcp\n%s\n%s\n%s", client->profile ?: "", client->kernel ?: "",
                        client->name ?: "");
}

static bool look_up(const struct mcp_call *call, const char *id, struct found *found,
                    struct error *err)
{
    if (!found_look_up(found, call->mcp->manager, call->client->caller, id, err))
        return false;
    if (found->session)
        session_touch(found->session);
    call->exchange->answer.session = found->record->id;
    return true;
}

bool choice_find_existing(const struct mcp_call *call, struct found *found, struct error *err)
{
    AUTO_FREE char *key = choice_default_key(call->client);
    AUTO_RECORD struct record record = {0};
    const char *id = NULL;

    if (!tool_read_name(call, "session", &id, err))
        return false;
    if (id)
        return look_up(call, id, found, err);
    if (record_load_repeated(call->mcp->store, owner_name(call->client->caller),
                             &(struct idempotency){.key = key}, &record, err))
        return look_up(call, record.id.text, found, err);
    if (err->kind == ERROR_NOT_FOUND)
        error_set(err, ERROR_NOT_FOUND, "the default session has not been started");
    return false;
}

static struct session *create_default(const struct mcp_call *call, struct error *err)
{
    const struct mcp_options *options = &call->mcp->options;
    const struct mcp_client *client = call->client;
    struct profile *profile =
        owner_choose_profile(client->caller, options->profiles, client->profile, err);

    if (!profile)
        return NULL;

    AUTO_FREE char *key = choice_default_key(client);
    AUTO_FREE char *kernel = catalog_default(profile, client->kernel ?: options->default_kernel);
    AUTO_JSON json_t *metadata = json_pack("{ss}", "mcp", client->name ?: "default");
    struct session_request request = {.profile = profile,
                                      .owner = client->caller,
                                      .kernel = kernel,
                                      .metadata = metadata,
                                      .idempotency.key = key};
    struct session *session = action_start_session(call->mcp->manager, &request, err);

    if (session && options->holds_sessions)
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

    struct session *session = create_default(call, err);
    return session && look_up(call, session_id(session), found, err);
}

struct session *choice_find_running(const struct mcp_call *call, struct error *err)
{
    AUTO_FOUND struct found found = {0};

    if (!choice_find(call, &found, err))
        return NULL;
    if (found.session)
        return found.session;

    struct session *session = manager_resume_session(
        call->mcp->manager, found.record, call->client->caller, call->mcp->options.profiles, err);
    if (!session)
        return NULL;
    answer_note(&call->exchange->answer,
                "The session had stopped (%s), and was started again. Its variables are gone; its "
                "files and cells are kept",
                found.record->stop_reason ?: "for no known reason");
    return session_choose_kernel(session, NULL, err) ? session : NULL;
}
