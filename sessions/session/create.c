/* Creates a session, or runs a stopped one again. recovery/recovery.c has the third way to start.
 */

#include <stdlib.h>

#include "protocol/base/alloc.h"
#include "protocol/base/file.h"
#include "protocol/base/json_field.h"
#include "protocol/base/log.h"
#include "sessions/session/admission.h"
#include "sessions/session/gpus.h"
#include "sessions/session/pool.h"
#include "sessions/session/private.h"
#include "sessions/session/recovery/stored.h"
#include "sessions/session/scratch.h"
#include "sessions/session/volumes.h"
#include "sessions/store/public.h"
#include "sessions/workspace/public.h"

static bool grant_network(const struct session_request *request, struct egress_rules *allow,
                          struct error *err)
{
    return network_policy_grant(&request->profile->network, request->network, allow, err) ||
           error_wrap(err, "\"network\"");
}

static bool grant_gpus(struct manager *manager, const struct session_request *request,
                       const char *id, json_t **gpus, struct error *err)
{
    if (gpus_grant(manager, &request->profile->gpus, id,
                   request->is_nested ? request->parent : NULL, gpus, err))
        return true;
    if (err->kind == ERROR_UNAVAILABLE)
        room_free_gpus(manager, request->profile);
    return false;
}

/* Those of the record; or a new authority, if only the profile has secrets and no
 * kernel has started without one. The record gains that. */
static bool find_secrets(const struct manager *manager, const struct profile *profile,
                         const struct record *record, bool has_kernels, json_t **secrets,
                         struct error *err)
{
    *secrets = json_incref(json_object_get(record->settings, VAULT_SETTING));
    if (*secrets || has_kernels || !profile->secrets.wish)
        return true;
    *secrets = sealed_secrets_new(manager->state, NULL, err);
    if (*secrets && record->settings)
        json_object_set(record->settings, VAULT_SETTING, *secrets);
    return *secrets != NULL;
}

struct session *session_new(struct manager *manager, const struct session_request *request,
                            const struct limits *limits, const struct record *record,
                            const struct stored_sandbox *stored, struct error *err)
{
    AUTO_EGRESS_RULES struct egress_rules allow = {0};
    AUTO_JSON json_t *gpus = NULL;
    AUTO_JSON json_t *secrets = NULL;
    AUTO_FREE char *workspace = record_workspace_path(record, manager->state);
    struct sandbox_plan plan = {.workspace = workspace,
                                .volumes = json_object_get(record->settings, VOLUMES_SETTING),
                                .allow = &allow,
                                .parent = request->is_nested ? request->parent->sandbox : NULL,
                                .stored = stored};

    if (!grant_network(request, &allow, err) ||
        !find_secrets(manager, request->profile, record, stored || request->parent, &secrets,
                      err) ||
        (!stored && !grant_gpus(manager, request, record->id.text, &gpus, err)) ||
        !file_make_directories(workspace, 0700, err) ||
        !own_files_make_folders(manager, record->id.text, request->profile, err))
        return NULL;
    plan.gpus = gpus;
    plan.secrets = secrets;

    struct session *session = alloc_zeroed(sizeof(*session));
    session->manager = manager;
    session->state = SESSION_SPARE;
    session->record.id = record->id;
    session->record.workspace = alloc_string(record->workspace);
    session->record.owner = alloc_string(record->owner);
    session->profile = profile_retain(request->profile);
    session->limits = *limits;
    session_make_parts(session, &plan);
    session->files = own_files_new(session, request);
    return session;
}

static void take_record(struct session *session, struct record *record)
{
    AUTO_FREE char *stop_reason = TAKE(record->stop_reason);
    struct error err;

    record_clear(&session->record);
    session->record = *record;
    *record = (struct record){0};
    if (stop_reason && !record_save(session->manager->store, &session->record, &err))
        log_warning(session_id(session), "store that it runs again: %s", err.message);
}

void session_open(struct session *session, const struct session_request *request,
                  const struct limits *limits, struct record *record)
{
    take_record(session, record);
    json_object_set_new(session->record.settings, "isolation",
                        json_string(isolation_name(sandbox_jail(session->sandbox)->guest.kind)));
    session->owner = owner_retain(request->owner);
    session->is_provisional = request->is_provisional;
    session->limits = *limits;
    sandbox_assign(session->sandbox);
    session_make_runner(session);
    session_touch(session);
    session_watch_idleness(session);
    manager_add_session(session->manager, session);
}

static void begin_running(struct session *session, const char *event, const char *actor)
{
    const json_t *secrets = network_secrets(sandbox_network(session->sandbox));

    audit_record(audit_on(&session->record, actor), event,
                 json_pack("{ss so so so*}", "profile", session->profile->name, "limits",
                           limits_to_json(&session->limits), "network", session_network(session),
                           "secrets",
                           secrets ? sealed_secrets_describe(secrets, session->profile) : NULL));
    stored_session_save(session);
    session->manager->meters.sessions_started++;
    session_enter(session, SESSION_RUNNING);
    room_make(session->manager);
}

struct creation {
    struct manager *manager;
    const struct session_request *request;
    struct limits limits;
    struct record record;
    struct egress_rules allow; /* for a spare */
    json_t *secrets;           /* sealed */
    struct session *session;   /* once there is a spare for it, or it is built */
};

static bool check_labels(struct creation *creation, struct error *err)
{
    const struct session_request *request = creation->request;

    return (!request->workspace || named_check(request->workspace, err)) &&
           admission_check_metadata(request->metadata, err) &&
           volumes_check(creation->manager, request, err);
}

static bool check_secrets(struct creation *creation, struct error *err)
{
    const struct session_request *request = creation->request;

    return secret_policy_check(&request->profile->secrets, request->secrets, request->env, err) ||
           error_wrap(err, "\"secrets\"");
}

static bool admit(struct creation *creation, struct error *err)
{
    const struct profile *profile = creation->request->profile;

    /* Or it would run on the host's own system. */
    if (profile->images.own && !profile->base)
        return error_set(err, ERROR_UNAVAILABLE, "the profile's image has not been pulled");
    return admission_check(creation->manager, creation->request, &creation->limits, err);
}

static bool make_named_workspace(struct creation *creation, struct error *err)
{
    const struct session_request *request = creation->request;

    return !request->workspace ||
           named_create(creation->manager->workspaces, owner_name(request->owner),
                        request->workspace, &(bool){false}, err);
}

static bool choose_spare(struct creation *creation, struct error *err)
{
    const struct manager *manager = creation->manager;

    if (!start_queue_is_filled_by(manager->startup.queue, owner_name(creation->request->owner)))
        creation->session = pool_offer(manager->pool, creation->request, &creation->limits);
    return !creation->session || grant_network(creation->request, &creation->allow, err);
}

/* A fork's kernel has its parent's authority in its memory already. */
static bool seal_secrets(struct creation *creation, struct error *err)
{
    const struct session_request *request = creation->request;
    const struct session *source = creation->session ?: request->parent;

    if (source)
        creation->secrets = json_incref(network_secrets(sandbox_network(source->sandbox)));
    else if (json_object_size(request->secrets) > 0 || request->profile->secrets.wish)
        return (creation->secrets =
                    sealed_secrets_new(creation->manager->state, request->secrets, err)) != NULL;
    return true;
}

static bool insert_record(struct creation *creation, struct error *err)
{
    const struct session_request *request = creation->request;
    bool is_marked = request->is_provisional && creation->manager->boot.text[0];

    creation->record = (struct record){
        .id = creation->session ? creation->session->record.id : uuid_new(),
        .owner = alloc_string(owner_name(request->owner)),
        .workspace = alloc_string(request->workspace),
        .settings = json_pack("{ss* ss so sO* sO* ss*}", "kernel", request->kernel, "profile",
                              request->profile->name, "limits", limits_to_json(&creation->limits),
                              "env", request->env, "metadata", request->metadata, "forked_from",
                              request->parent ? session_id(request->parent) : NULL),
    };
    if (json_array_size(request->volumes) > 0)
        json_object_set(creation->record.settings, VOLUMES_SETTING, request->volumes);
    if (request->keeps_tmp)
        json_object_set_new(creation->record.settings, SCRATCH_SETTING, json_true());
    if (request->profile->environment)
        json_object_set(creation->record.settings, "environment", request->profile->environment);
    if (creation->secrets)
        json_object_set(creation->record.settings, VAULT_SETTING, creation->secrets);
    return record_insert(creation->manager->store, &creation->record, &request->idempotency,
                         is_marked ? STORED_PROVISIONAL : NULL, err);
}

static bool take_spare_or_build(struct creation *creation, struct error *err)
{
    struct manager *manager = creation->manager;

    if (creation->session) {
        pool_take(manager->pool, creation->session);
        network_assign(sandbox_network(creation->session->sandbox), &creation->allow);
        return true;
    }
    creation->session =
        session_new(manager, creation->request, &creation->limits, &creation->record, NULL, err);
    if (!creation->session)
        store_write(manager->store,
                    SQL("DELETE FROM sessions WHERE key = ?", SQL_INT(creation->record.key)),
                    &(struct error){0});
    return creation->session != NULL;
}

static bool open_and_run(struct creation *creation, struct error *err)
{
    session_open(creation->session, creation->request, &creation->limits, &creation->record);
    begin_running(creation->session, "session_start", session_owner(creation->session));
    return true;
}

static bool (*const creation_steps[])(struct creation *creation, struct error *err) = {
    check_labels,         check_secrets,       admit,
    make_named_workspace, choose_spare, /* before the record, which takes the spare's id */
    seal_secrets,                       /* after the spare, whose jail may have an authority */
    insert_record,        take_spare_or_build, /* after the record, so that a failure to store it
                                                  leaves the spare */
    open_and_run,
};

struct session *manager_create_session(struct manager *manager,
                                       const struct session_request *request, struct error *err)
{
    struct creation creation = {.manager = manager, .request = request};
    bool is_well = true;

    for (size_t i = 0; is_well && i < ARRAY_LEN(creation_steps); i++)
        is_well = creation_steps[i](&creation, err);
    record_clear(&creation.record);
    egress_rules_clear(&creation.allow);
    json_decref(creation.secrets);
    return is_well ? creation.session : NULL;
}

/* Gives the request the environment that the session had, which may have been built again. */
static bool restore_environment(struct manager *manager, struct session_request *request,
                                struct record *record, struct error *err)
{
    struct environment_request wanted = {.profile = request->profile,
                                         .owner = record->owner,
                                         .recorded =
                                             json_object_get(record->settings, "environment")};

    if (!wanted.recorded)
        return true;
    request->profile = environments_provide(manager->environments, &wanted, NULL, err);
    if (request->profile)
        json_object_set(record->settings, "environment", request->profile->environment);
    return request->profile != NULL;
}

struct session *manager_resume_session(struct manager *manager, const struct record *record,
                                       struct owner *caller, const struct profiles *profiles,
                                       struct error *err)
{
    if (manager_find_session(manager, record->id.text) ||
        manager_is_stopping(manager, record->id.text)) {
        error_set(err, ERROR_UNAVAILABLE, "the session is still stopping; try again in a moment");
        return NULL;
    }

    /* An admin who revives another's session leaves it theirs. */
    bool is_own = strcmp(owner_name(caller), record->owner) == 0;
    struct owner *owner = is_own ? owner_retain(caller) : owner_new(record->owner, false);
    struct session_request request = {
        .profile = owner_choose_profile(owner, profiles, record_setting(record, "profile"), err),
        .limits = json_object_get(record->settings, "limits"),
        .network = json_object_get(record->settings, "network"),
        .volumes = json_object_get(record->settings, VOLUMES_SETTING),
        .owner = owner};
    AUTO_RECORD struct record own = {0};
    struct session *session = NULL;
    struct limits limits;

    if (request.profile && admission_check(manager, &request, &limits, err) &&
        move_log_check(manager->store, record, err) && volumes_check(manager, &request, err) &&
        hold_check_record(manager->workspaces, record, err) &&
        record_load(manager->store, record->id.text, &own, err) &&
        restore_environment(manager, &request, &own, err))
        session = session_new(manager, &request, &limits, &own, NULL, err);
    if (session) {
        session_open(session, &request, &limits, &own);
        /* Its disk_mb may have been lowered while it was stopped. */
        limiter_adopt_files(sandbox_limiter(session->sandbox));
        begin_running(session, "session_resume", owner_name(caller));
    }
    owner_release(owner);
    return session;
}
