#include "protocol/base/alloc.h"
#include "sessions/session/ops.h"

static bool fail_as_missing(const char *id, struct error *err)
{
    return error_set(err, ERROR_NOT_FOUND, "there is no session %.64s", id);
}

bool ops_check_caller(const struct record *record, const struct owner *caller, struct error *err)
{
    return owner_may_see(caller, record->owner) || fail_as_missing(record->id.text, err);
}

struct session *ops_running(const struct manager *manager, const char *id)
{
    struct session *session = manager_find_session(manager, id);

    return session && !session_is_ending(session) ? session : NULL;
}

/* A session knows more than the store does, until it has gone. */
static void complete(const struct manager *manager, const char *id, struct found *found)
{
    struct session *session = manager_find_session(manager, id);

    found->session = session && !session_is_ending(session) ? session : NULL;
    found->record = found->session ? session_record(session) : &found->stored;
    if (session && !found->session)
        alloc_replace(&found->stored.stop_reason, session_record(session)->stop_reason);
}

bool ops_find(const struct manager *manager, const struct owner *caller, const char *id,
              struct found *found, struct error *err)
{
    if (!ops_running(manager, id) && !record_load(manager_store(manager), id, &found->stored, err))
        return err->kind == ERROR_NOT_FOUND && fail_as_missing(id, err);
    complete(manager, id, found);

    /* A cluster holds requests back during a move, but one may have been slow to send its body. */
    return ops_check_caller(found->record, caller, err) &&
           (found->session || !caller ||
            move_log_check(manager_store(manager), found->record, err));
}

bool ops_find_by_key(const struct manager *manager, const struct owner *caller,
                     const struct idempotency *idempotency, struct found *found, struct error *err)
{
    if (!record_load_repeated(manager_store(manager), owner_name(caller), idempotency,
                              &found->stored, err))
        return false;
    complete(manager, found->stored.id.text, found);
    return true;
}

const struct profile *found_profile(const struct found *found, const struct profiles *present)
{
    if (found->session)
        return session_profile(found->session);

    const char *name = record_setting(found->record, "profile");
    return name ? profiles_find(present, name, &(struct error){0}) : NULL;
}

void found_clear(struct found *found)
{
    record_clear(&found->stored);
}
