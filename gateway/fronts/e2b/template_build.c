#include "gateway/fronts/e2b/template_build.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "gateway/fronts/e2b/template_names.h"
#include "protocol/base/alloc.h"
#include "protocol/base/clock.h"
#include "protocol/base/json_field.h"
#include "sessions/kernelspec/public.h"

enum {
    MAX_BUILDS = 32, /* that are remembered for one token */
    KEPT_MS = 3600 * 1000,
    MAX_LOG_LINES = 2000,
    MAX_LINE_BYTES = 500,
    READY_WAIT_S = 600,
};

/* What a build has only while it runs. */
struct build_run {
    json_t *definition;
    struct template_plan plan;
    struct uuid session; /* empty until there is one */
    struct timer *next;  /* takes the next action from the loop */
    void (*action)(struct template_build *build);
    struct pending *pending;
    struct follower *follower;
    struct buffer lines[2]; /* unfinished, of the step's output and errors */
    char *last_line;
    size_t steps_done;
    size_t tags_done;
};

static void add_entry(struct template_build *build, const char *level, const char *text)
{
    AUTO_FREE char *line = alloc_substring(text, strnlen(text, MAX_LINE_BYTES));

    json_array_append_new(build->log,
                          json_pack("{ss ss so}", "timestamp", clock_format(clock_wall_us()).text,
                                    "level", level, "message", json_lossy_string(line)));
}

static void log_line(const char *text, void *context)
{
    struct template_build *build = context;

    if (json_array_size(build->log) < MAX_LOG_LINES && text[0])
        add_entry(build, "info", text);
    if (json_array_size(build->log) == MAX_LOG_LINES)
        add_entry(build, "warn", "The log is full, and the rest is left out");
}

char *template_build_context(const char *id)
{
    return alloc_format("e2b-build-%s", id);
}

static void release_run(struct template_build *build)
{
    struct manager *manager = build->e2b->manager;
    struct build_run *run = TAKE(build->run);
    AUTO_FREE char *context = template_build_context(build->id.text);
    AUTO_FOUND struct found found = {0};
    struct error ignored;

    if (run) {
        pending_cancel(run->pending);
        follower_free(run->follower);
        timer_free(run->next);
        if (run->session.text[0] && ops_find(manager, NULL, run->session.text, &found, &ignored))
            manager_delete_session(manager, found.record, "its template's build is over", &ignored);
        json_decref(run->definition);
        template_plan_clear(&run->plan);
        buffer_clear(&run->lines[0]);
        buffer_clear(&run->lines[1]);
        free(run->last_line);
        free(run);
    }
    named_delete(manager_workspaces(manager), build->owner->name, context, &ignored);
}

static void build_free(void *context)
{
    struct template_build *build = context;

    release_run(build);
    LIST_REMOVE(build, entry);
    timer_free(build->expiry);
    owner_release(build->owner);
    string_list_clear(&build->tags);
    json_decref(build->limits);
    json_decref(build->log);
    free(build->name);
    free(build);
}

static void conclude(struct template_build *build)
{
    bool has_failed = build->failure.message[0] != '\0';

    build->status = has_failed ? BUILD_FAILED : BUILD_READY;
    add_entry(build, has_failed ? "error" : "info",
              has_failed ? build->failure.message : "The template is ready");
    release_run(build);
    timer_start(build->expiry, KEPT_MS);
    if (build->on_end)
        TAKE(build->on_end)(build, build->context);
}

/* Each action runs from the loop, so that none frees what called it. */
static void then(struct template_build *build, void (*action)(struct template_build *build))
{
    build->run->action = action;
    timer_start(build->run->next, 0);
}

static void take_action(void *context)
{
    struct template_build *build = context;

    build->run->action(build);
}

static void fail(struct template_build *build, const struct error *err)
{
    build->failure = *err;
    then(build, conclude);
}

static void on_outcome(const struct outcome *outcome, void *context)
{
    struct template_build *build = context;

    build->run->pending = NULL;
    if (outcome->failure) {
        fail(build, outcome->failure);
        return;
    }
    if (outcome->session && !build->run->session.text[0]) {
        build->run->session = session_record(outcome->session)->id;
        session_hold(outcome->session);
    }

    /* A template that lacked the files of its steps would be no template. */
    for (size_t i = 0; i < json_array_size(outcome->not_carried); i++) {
        const json_t *loss = json_array_get(outcome->not_carried, i);

        if (strcmp(json_string_value(json_object_get(loss, "kind")) ?: "", "files") == 0) {
            error_set(&build->failure, ERROR_CONFLICT, "%s could not be kept: %s",
                      json_string_value(json_object_get(loss, "name")),
                      json_string_value(json_object_get(loss, "reason")));
            build->run->action = conclude;
        }
    }
    then(build, build->run->action);
}

/* Runs `next` once the operation has succeeded. With no operation, `err` says why. */
static void await(struct template_build *build, struct pending *pending, const struct error *err,
                  void (*next)(struct template_build *build))
{
    if (!pending) {
        fail(build, err);
        return;
    }
    build->run->pending = pending;
    build->run->action = next;
    pending_then(pending, on_outcome, build);
}

/* NULL if it has ended, which fails the build. */
static struct session *session_of(struct template_build *build)
{
    struct session *session = ops_running(build->e2b->manager, build->run->session.text);
    struct error err;

    error_set(&err, ERROR_CONFLICT, "the build's session was ended");
    if (!session)
        fail(build, &err);
    return session;
}

static void take_snapshots(struct template_build *build)
{
    struct build_run *run = build->run;
    struct error err;

    snprintf(build->step, sizeof(build->step), "finalize");
    if (run->tags_done == build->tags.count) {
        conclude(build);
        return;
    }

    AUTO_FREE char *name =
        template_snapshot_of_tag(build->name, build->tags.items[run->tags_done++]);
    AUTO_FREE char *news = alloc_format("Saving the snapshot %s", name);
    struct session *session = session_of(build);

    log_line(news, build);
    if (session)
        await(build, ops_snapshot(session, build->owner, name, 0, &err), &err, take_snapshots);
}

static void end_line(struct template_build *build, struct buffer *line)
{
    if (line->len > 0) {
        log_line(line->data, build);
        alloc_replace(&build->run->last_line, line->data);
    }
    buffer_clear(line);
}

static void on_piece(struct piece *piece, const struct transcript_cursor *cursor, void *context)
{
    struct template_build *build = context;
    struct buffer *line = &build->run->lines[piece->stream == COMMAND_STDERR];

    for (size_t i = 0; i < piece->bytes.len; i++) {
        const char *byte = &piece->bytes.data[i];

        if (*byte == '\n' || *byte == '\r')
            end_line(build, line);
        else if (line->len < MAX_LINE_BYTES && *byte)
            buffer_append(line, (struct bytes){byte, 1});
    }
}

static void run_step(struct template_build *build);

static void on_step_end(const struct follower_end *end, void *context)
{
    struct template_build *build = context;
    struct build_run *run = build->run;
    const struct command_state *state = command_state(end->command);
    const struct template_step *step = &run->plan.steps[run->steps_done++];
    struct error err;

    end_line(build, &run->lines[0]);
    end_line(build, &run->lines[1]);
    if (state->status != COMMAND_EXITED)
        error_set(&err, ERROR_CONFLICT, "%.200s: %s", step->title,
                  state->error ?: command_status_name(state->status));
    else
        error_set(&err, ERROR_INVALID, "%.200s: exit status %d%s%s", step->title, state->exit_code,
                  run->last_line ? ": " : "", run->last_line ?: "");
    if (state->status == COMMAND_EXITED && state->exit_code == 0)
        then(build, run_step);
    else
        fail(build, &err);
    follower_free(TAKE(run->follower));
}

static void run_step(struct template_build *build)
{
    static const struct follower_handlers handlers = {.on_end = on_step_end, .on_piece = on_piece};
    struct build_run *run = build->run;
    struct session *session = session_of(build);
    struct error err;

    if (!session)
        return;
    if (run->steps_done == run->plan.count) {
        take_snapshots(build);
        return;
    }

    const struct template_step *step = &run->plan.steps[run->steps_done];
    const struct profile *profile = session_profile(session);

    snprintf(build->step, sizeof(build->step), "%zu", step->number);
    if (step->unseals && !ops_jail_meets(session, NEED_UNSEALED_JAIL)) {
        await(build, ops_ready_jail(session, build->owner, NEED_UNSEALED_JAIL, &err), &err,
              run_step);
        return;
    }

    struct command_request request = {
        .actor = build->owner->name,
        .argv = &step->argv,
        .cwd = step->cwd,
        .timeout_s = MIN(profile->build_limits.timeout_s, profile->ceilings.timeout_s)};
    struct command *command = command_start(session_commands(session), &request, &err);

    log_line(step->title, build);
    alloc_replace(&run->last_line, NULL);
    if (command)
        run->follower = follow_command(build->e2b->loop, command, (struct transcript_cursor){0},
                                       &handlers, build);
    else
        fail(build, &err);
}

/* A program that names E2B's usual sizes should run on a smaller gateway too. */
static json_t *fit_limits(struct template_build *build, const struct profile *profile)
{
    json_t *limits = json_copy(build->limits) ?: json_object();

    if (json_number_value(json_object_get(limits, "cpus")) > profile->ceilings.cpus)
        json_object_set_new(limits, "cpus", json_real(profile->ceilings.cpus));
    if (json_integer_value(json_object_get(limits, "memory_mb")) > profile->ceilings.memory_mb)
        json_object_set_new(limits, "memory_mb", json_integer(profile->ceilings.memory_mb));
    if (build->limits && !json_equal(limits, build->limits)) {
        add_entry(build, "warn", "Its CPUs or its memory are cut to the profile's ceilings");
        json_object_update(build->limits, limits);
    }
    return limits;
}

static json_t *list_volumes(const struct template_build *build)
{
    AUTO_FREE char *context = template_build_context(build->id.text);

    return named_has(manager_workspaces(build->e2b->manager), build->owner->name, context, ".")
               ? json_pack("[{ss ss}]", "name", context, "path", TEMPLATE_CONTEXT)
               : NULL;
}

/* Leaves `snapshot` zeroed if the base is a profile. */
static struct profile *find_base(const struct template_build *build, struct record *snapshot,
                                 struct error *err)
{
    const struct e2b *e2b = build->e2b;
    const char *base = template_plan_base(build->run->definition);
    AUTO_FREE char *name = template_unless_profile(e2b, base);

    if (name && snapshot_find(e2b->manager, build->owner->name, name, snapshot, err))
        return owner_choose_profile(build->owner, e2b->options.profiles,
                                    record_setting(snapshot, "profile"), err);
    return template_profile(e2b, build->owner, base, err);
}

static bool read_plan(struct template_build *build, const struct profile *profile,
                      const struct record *snapshot, struct error *err)
{
    struct build_run *run = build->run;
    const json_t *environment = json_object_get(snapshot->settings, "environment");
    struct template_base base = {.is_snapshot = snapshot->key != 0,
                                 .has_image = profile->root || profile->images.own ||
                                              json_object_get(environment, "image"),
                                 .facts = template_facts(snapshot)};

    template_plan_clear(&run->plan);
    if (!template_plan_read(&run->plan, run->definition, base, err))
        return false;

    if (!build->only_tags || !json_object_get(run->plan.facts, "build"))
        json_object_set_new(run->plan.facts, "build", json_string(build->id.text));
    return true;
}

static struct pending *create_on_profile(struct template_build *build,
                                         struct session_request *request, struct pending **building,
                                         struct error *err)
{
    const struct e2b *e2b = build->e2b;
    struct provide_plan plan = {.wishes = build->run->plan.wishes};

    request->kernel = e2b->options.default_kernel;
    if (!ops_provide(e2b->manager, request, plan, building, err))
        return NULL;

    AUTO_FREE char *kernel = catalog_default(request->profile, e2b->options.default_kernel);
    request->kernel = kernel;

    struct session *session = ops_create(e2b->manager, request, NULL, err);
    request->kernel = NULL;
    if (!session)
        return NULL;
    build->run->session = session_record(session)->id;
    session_hold(session);
    return ops_await_ready(e2b->manager, session, session_kernel_at(session, 0), READY_WAIT_S);
}

/* It runs again after each part of the environment is built. */
static void create_session(struct template_build *build)
{
    AUTO_RECORD struct record snapshot = {0};
    struct error err;
    struct profile *profile = find_base(build, &snapshot, &err);

    if (!profile || !read_plan(build, profile, &snapshot, &err)) {
        fail(build, &err);
        return;
    }

    const struct template_plan *plan = &build->run->plan;
    AUTO_JSON json_t *limits = fit_limits(build, profile);
    AUTO_JSON json_t *volumes = list_volumes(build);
    AUTO_JSON json_t *metadata = json_pack(
        "{so sO}", "name", json_sprintf("build of %s", build->name), TEMPLATE_FACTS, plan->facts);
    struct session_request request = {.profile = profile,
                                      .limits = limits,
                                      .owner = build->owner,
                                      .env = plan->env,
                                      .metadata = metadata,
                                      .volumes = volumes,
                                      .keeps_tmp = true,
                                      .is_provisional = true};
    struct pending *building = NULL;
    struct pending *starting =
        snapshot.key ? ops_create_from_snapshot(build->e2b->manager, &snapshot, &request,
                                                (struct provide_plan){0}, &building, &err)
                     : create_on_profile(build, &request, &building, &err);

    await(build, starting ?: building, &err, starting ? run_step : create_session);
    if (building)
        ops_follow_build(building, log_line, build);
}

void template_build_start(struct template_build *build, json_t *definition)
{
    struct build_run *run = build->run = alloc_zeroed(sizeof(*run));

    build->status = BUILD_RUNNING;
    run->definition = json_incref(definition);
    run->next = timer_new(build->e2b->loop, take_action, build);
    timer_stop(build->expiry);
    then(build, create_session);
}

static bool make_room(struct e2b *e2b, const struct owner *owner, struct error *err)
{
    struct template_build *oldest = NULL;
    struct template_build *build;
    size_t count = 0;

    LIST_FOREACH (build, &e2b->builds, entry) {
        count += build->owner == owner;
        if (build->owner == owner && build->status != BUILD_RUNNING)
            oldest = build;
    }
    if (count >= MAX_BUILDS && oldest)
        build_free(oldest);
    return count < MAX_BUILDS || oldest ||
           error_set(err, ERROR_OVER_QUOTA, "this token has %d templates being built", MAX_BUILDS);
}

struct template_build *template_build_new(struct e2b *e2b, struct owner *owner, const char *name,
                                          const struct string_list *tags, json_t *limits,
                                          struct error *err)
{
    AUTO_JSON json_t *taken = limits;

    if (!make_room(e2b, owner, err))
        return NULL;

    struct template_build *build = alloc_zeroed(sizeof(*build));
    *build = (struct template_build){.e2b = e2b,
                                     .owner = owner_retain(owner),
                                     .id = uuid_new(),
                                     .name = alloc_string(name),
                                     .limits = TAKE(taken),
                                     .log = json_array(),
                                     .step = "base",
                                     .expiry = timer_new(e2b->loop, build_free, build)};
    string_list_extend(&build->tags, tags);
    timer_start(build->expiry, KEPT_MS);
    LIST_INSERT_HEAD(&e2b->builds, build, entry);
    return build;
}

struct template_build *template_build_find(const struct e2b *e2b, const struct owner *owner,
                                           const char *id)
{
    struct template_build *build;

    LIST_FOREACH (build, &e2b->builds, entry) {
        if (build->owner == owner && strcmp(build->id.text, id) == 0)
            break;
    }
    return build;
}

void template_builds_close(struct e2b *e2b)
{
    for (struct template_build *build = LIST_FIRST(&e2b->builds), *next; build; build = next) {
        next = LIST_NEXT(build, entry);
        build_free(build);
    }
}
