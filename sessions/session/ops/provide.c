#include "sessions/session/ops/provide.h"

#include "protocol/base/timer.h"
#include "sessions/environment/public.h"
#include "sessions/session/ops/internal.h"
#include "sessions/session/private.h"

struct building {
    struct pending base;
    struct build_wait wait;
    void (*on_progress)(const char *line, void *context);
    void *context;
};

static void pass_progress(const char *line, void *context)
{
    const struct building *building = context;

    if (building->on_progress)
        building->on_progress(line, building->context);
}

static void on_built(const struct error *err, void *building)
{
    pending_finish(building, &(struct outcome){.failure = err});
}

static void cancel(struct pending *pending)
{
    build_wait_cancel(&((struct building *)pending)->wait);
}

static void on_late(void *context)
{
    struct building *building = context;
    struct error err;

    error_set(&err, ERROR_UNAVAILABLE,
              "the session's environment is still being built (%s); that goes on, so ask again",
              build_wait_news(&building->wait));
    cancel(&building->base);
    pending_finish(&building->base, &(struct outcome){.failure = &err, .is_late = true});
}

struct applicant {
    const struct manager *manager;
    const struct session_request *request;
};

/* Nothing is built for a session that would be refused. */
static bool would_admit(void *context, struct error *err)
{
    const struct applicant *applicant = context;

    return manager_would_admit(applicant->manager, applicant->request, err);
}

bool ops_provide(struct manager *manager, struct session_request *request, struct provide_plan plan,
                 struct pending **waiting, struct error *err)
{
    struct environment_request wanted = {.profile = request->profile,
                                         .owner = owner_name(request->owner),
                                         .kernel = request->kernel,
                                         .wishes = plan.wishes,
                                         .recorded = plan.recorded,
                                         .may_build = would_admit,
                                         .context = &(struct applicant){manager, request}};

    struct building *building = pending_new(sizeof(*building), cancel);
    building->wait = (struct build_wait){pass_progress, on_built, .context = building};

    struct profile *profile =
        environments_provide(manager->environments, &wanted, &building->wait, err);
    if (profile)
        request->profile = profile;
    if (building->wait.job && plan.wait_s > 0)
        pending_set_timer(&building->base, manager, on_late, plan.wait_s * 1000);
    *waiting = building->wait.job ? &building->base : NULL;
    if (!*waiting)
        pending_cancel(&building->base);
    return profile != NULL;
}

const struct profile *ops_provide_catalog(struct manager *manager, struct owner *caller,
                                          struct profile *profile, struct provide_plan plan,
                                          struct pending **waiting, struct error *err)
{
    struct session_request request = {.profile = profile, .owner = caller};
    bool has_image = profile->images.own || json_object_get(plan.wishes, "image");

    *waiting = NULL;
    return !has_image || ops_provide(manager, &request, plan, waiting, err) ? request.profile
                                                                            : NULL;
}

void ops_follow_build(struct pending *pending, void (*on_progress)(const char *line, void *context),
                      void *context)
{
    struct building *building = (struct building *)pending;

    building->on_progress = on_progress;
    building->context = context;
    on_progress(build_wait_news(&building->wait), context);
}
