#include "sessions/session/builders.h"

#include <stdlib.h>

#include "protocol/base/alloc.h"
#include "protocol/base/json_field.h"
#include "protocol/base/timer.h"
#include "sessions/session/pool.h"
#include "sessions/session/private.h"

/* By its id, because an admin or a shutdown may end the session first. */
struct builder {
    struct manager *manager;
    struct uuid id;
    struct end_wait wait;
    struct timer *timer; /* stands in for the wait if there is nothing to wait for */
};

static void *open_builder(struct profile *profile, const char *workspace, const char *label,
                          void *context, struct error *err)
{
    AUTO_JSON json_t *metadata = json_pack("{so}", "name", json_lossy_string(label));
    struct session_request request = {.profile = profile,
                                      .owner = owner_new(BUILD_OWNER, false),
                                      .workspace = workspace,
                                      .metadata = metadata,
                                      .is_provisional = true};
    struct session *session = manager_create_session(context, &request, err);

    owner_release(request.owner);
    if (!session)
        return NULL;
    session_hold(session);

    struct builder *builder = alloc_zeroed(sizeof(*builder));
    *builder = (struct builder){.manager = context, .id = session->record.id};
    return builder;
}

static struct command_table *commands_of(void *context)
{
    const struct builder *builder = context;
    const struct session *session = manager_find_session(builder->manager, builder->id.text);

    return session && !session_is_ending(session) ? session->commands : NULL;
}

static void on_gone_already(void *context)
{
    struct builder *builder = context;

    builder->wait.done(NULL, builder->wait.context);
}

static void end_builder(void *self, void (*done)(const struct error *err, void *context),
                        void *context)
{
    struct builder *builder = self;
    struct manager *manager = builder->manager;
    AUTO_RECORD struct record record = {0};
    struct session *session = manager_find_session(manager, builder->id.text);
    struct error err;

    if (session)
        session_delete(session, "its build is over", &err);
    else if (record_load(manager->store, builder->id.text, &record, &err))
        manager_delete_session(manager, &record, "its build is over", &err);
    builder->wait = (struct end_wait){.done = done, .context = context};
    if (manager_await_end(manager, builder->id.text, &builder->wait))
        return;
    builder->timer = timer_new(manager->loop, on_gone_already, builder);
    timer_start(builder->timer, 0);
}

static void free_builder(void *context)
{
    struct builder *builder = context;

    end_wait_cancel(&builder->wait);
    timer_free(builder->timer);
    free(builder);
}

static void on_retired(const struct profile *profile, void *context)
{
    struct manager *manager = context;

    pool_forget(manager->pool, profile);
    templates_forget(manager->sandboxes.templates, profile);
}

const struct environment_handlers builder_handlers = {open_builder, commands_of, end_builder,
                                                      free_builder, on_retired};
