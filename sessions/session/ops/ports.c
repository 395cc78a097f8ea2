#include "sessions/session/ops/ports.h"

#include <sodium.h>
#include <stdlib.h>

#include "protocol/base/alloc.h"
#include "protocol/base/clock.h"
#include "protocol/base/json_field.h"
#include "sessions/session/ops/internal.h"
#include "sessions/session/private.h"

#define KEY_SETTING "link_key"

enum {
    KEY_BYTES = 32
};

static struct shim *shim_of(const struct found *found)
{
    return found->session ? sandbox_shim(session_sandbox(found->session)) : NULL;
}

struct listing {
    struct pending base;
    struct port_call *call; /* NULL if nothing can be listening */
};

static void cancel_listing(struct pending *pending)
{
    port_call_free(((struct listing *)pending)->call);
}

static void finish_listing(void *context)
{
    struct listing *listing = context;
    struct port_frame frame = {0};

    if (listing->call && !port_call_read(listing->call, &frame))
        return;

    /* A shim that has ended took the jail with it. */
    AUTO_JSON json_t *ports = json_array();
    for (size_t at = 0; frame.type == PORT_FRAME_DATA && at + 1 < frame.body.len; at += 2) {
        uint16_t port;

        memcpy(&port, frame.body.data + at, sizeof(port));
        json_array_append_new(ports, json_integer(port));
    }
    port_call_free(listing->call);
    pending_finish(&listing->base, &(struct outcome){.ports = ports});
}

struct pending *ops_list_ports(struct manager *manager, const struct owner *caller,
                               const struct found *found, struct error *err)
{
    AUTO_FREE struct listing *listing = pending_new(sizeof(*listing), cancel_listing);

    if (!ops_check_caller(found->record, caller, err))
        return NULL;
    if (!shim_of(found)) {
        pending_set_timer(&listing->base, manager, finish_listing, 0);
        return &TAKE(listing)->base;
    }
    listing->call = port_call_new(manager->loop, shim_of(found),
                                  (struct frame_header){.type = REQUEST_LIST_PORTS}, finish_listing,
                                  listing, err);
    return listing->call ? &TAKE(listing)->base : NULL;
}

struct port_visit {
    struct port_visit_plan plan;
    struct port_call *call;
    struct session *session; /* until it ends */
    struct session_observer observer;
};

static void let_go(struct port_visit *visit)
{
    if (visit->session)
        session_let_go(TAKE(visit->session));
}

static void on_session_event(const char *id, enum session_event event, void *context)
{
    struct port_visit *visit = context;

    if (event == SESSION_EVENT_ENDING && visit->session &&
        strcmp(id, session_id(visit->session)) == 0)
        let_go(visit);
}

static void on_traffic(void *context)
{
    struct port_visit *visit = context;

    if (visit->session)
        session_touch(visit->session);
    visit->plan.on_change(visit->plan.context);
}

struct port_visit *ops_visit_port(struct manager *manager, const struct owner *caller,
                                  const struct found *found, const struct port_visit_plan *plan,
                                  struct error *err)
{
    struct frame_header request = {
        .type = REQUEST_CALL_PORT, .target = plan->port, .argument = plan->kind};

    if (!ops_check_caller(found->record, caller, err))
        return NULL;
    if (!shim_of(found)) {
        error_set(err, ERROR_CONFLICT,
                  "the session is not running, so its server has ended: resume it, and start the "
                  "server again");
        return NULL;
    }
    if (!session_check_awake(found->session, err))
        return NULL;

    AUTO_FREE struct port_visit *visit = alloc_zeroed(sizeof(*visit));
    *visit = (struct port_visit){
        .plan = *plan,
        .call = port_call_new(manager->loop, shim_of(found), request, on_traffic, visit, err),
        .session = found->session,
        .observer = {.on_event = on_session_event, .context = visit}};
    if (!visit->call)
        return NULL;
    manager_observe(manager, &visit->observer);
    session_hold(visit->session);
    session_touch(visit->session);
    return TAKE(visit);
}

void port_visit_free(struct port_visit *visit)
{
    if (!visit)
        return;
    let_go(visit);
    session_observer_remove(&visit->observer);
    port_call_free(visit->call);
    free(visit);
}

struct port_call *port_visit_call(const struct port_visit *visit)
{
    return visit->call;
}

const char *ops_link_key(const struct record *record)
{
    return record_setting(record, KEY_SETTING);
}

static void set_key(const struct record *record, json_t *key)
{
    if (key)
        json_object_set(record->settings, KEY_SETTING, key);
    else
        json_object_del(record->settings, KEY_SETTING);
}

/* A session that is ending will yet store its own record over the one that was found. */
static bool store_key(struct manager *manager, const struct found *found, json_t *key,
                      struct error *err)
{
    const struct session *session = manager_find_session(manager, found->record->id.text);
    const struct record *record = session ? session_record(session) : found->record;
    AUTO_JSON json_t *earlier = json_incref(json_object_get(record->settings, KEY_SETTING));

    set_key(record, key);
    if (!record_save_settings(manager_store(manager), record, err)) {
        set_key(record, earlier);
        return false;
    }
    set_key(found->record, key);
    return true;
}

static json_t *new_key(void)
{
    unsigned char key[KEY_BYTES];
    char text[2 * KEY_BYTES + 1];

    randombytes_buf(key, sizeof(key));
    return json_string(sodium_bin2hex(text, sizeof(text), key, sizeof(key)));
}

static const char *obtain_key(struct manager *manager, const struct owner *caller,
                              const struct found *found, struct error *err)
{
    AUTO_JSON json_t *key = ops_link_key(found->record) ? NULL : new_key();

    if (!ops_check_caller(found->record, caller, err) ||
        (key && !store_key(manager, found, key, err)))
        return NULL;
    return ops_link_key(found->record);
}

const char *ops_grant_port(struct manager *manager, const struct owner *caller,
                           const struct found *found, uint16_t port, int64_t expires_us,
                           struct error *err)
{
    const char *key = obtain_key(manager, caller, found, err);

    if (key)
        audit_record(
            audit_on(found->record, owner_name(caller)), "preview_link",
            json_pack("{si ss}", "port", port, "expires_at", clock_format(expires_us).text));
    return key;
}

const char *ops_grant_file(struct manager *manager, const struct owner *caller,
                           const struct found *found, const char *path, int64_t expires_us,
                           struct error *err)
{
    const char *key = obtain_key(manager, caller, found, err);

    if (key)
        audit_record(audit_on(found->record, owner_name(caller)), "file_link",
                     json_pack("{so ss}", "path", audit_text(path), "expires_at",
                               clock_format(expires_us).text));
    return key;
}

bool ops_revoke_ports(struct manager *manager, const struct owner *caller,
                      const struct found *found, struct error *err)
{
    if (!ops_check_caller(found->record, caller, err) || !store_key(manager, found, NULL, err))
        return false;
    audit_record(audit_on(found->record, owner_name(caller)), "preview_revoke", NULL);
    return true;
}
