#include "sessions/sandbox/sandbox.h"

#include <stdlib.h>
#include <sys/socket.h>
#include <sys/statvfs.h>

#include "protocol/base/alloc.h"
#include "protocol/base/fd.h"
#include "protocol/base/json_field.h"
#include "protocol/base/log.h"
#include "protocol/base/timer.h"
#include "sessions/sandbox/egress/sealed_secrets.h"
#include "sessions/sandbox/guest.h"
#include "sessions/sandbox/jail.h"
#include "sessions/sandbox/mounts_identity.h"
#include "sessions/workspace/public.h"

/* What lasts only as long as one shim. All zero while there is none. */
struct run {
    struct shim *shim;
    struct sandbox_marks marks;
    bool is_up; /* the shim has greeted us */
    bool lingers;
    bool awaits_report;         /* the events until then may be about earlier jails */
    bool is_preparing;          /* the backend is at work */
    struct preparation *served; /* whom that is for; NULL if cancelled meanwhile */
    char *early_mounts;         /* see is_built_for */
};

struct sandbox {
    struct sandbox_host *host;
    const struct part_context *part;
    const struct sandbox_handlers *handlers;
    void *context;

    const struct sandbox_backend *backend;
    void *state; /* the backend's */
    struct jail_plan jail;
    struct limiter *limiter;
    struct network *network;
    struct lineage *lineage; /* NULL once it has ended */
    int fork_depth;
    bool is_paused;
    bool has_node_proxy;

    void (*fetch)(void *context); /* see sandbox_await_files */
    void *fetch_context;
    bool is_fetching;

    struct run run;
    TAILQ_HEAD(, preparation) queue;
    struct timer *next_step;
    struct preparation restoration; /* has `done` if the adopted jail has other limits */
};

static int root_pidfd(const struct sandbox *sandbox)
{
    return sandbox->backend->root_pidfd(sandbox->state);
}

/* The last thing that a step does, because `done` may drop the sandbox. */
static void conclude(const struct error *err, void *context)
{
    struct sandbox *sandbox = context;
    struct preparation *served = sandbox->run.served;

    sandbox->run.is_preparing = false;
    timer_start(sandbox->next_step, 0);
    if (served) {
        sandbox_cancel(served);
        served->done(err, served->context);
    }
}

static void note_jail(const struct sandbox *sandbox)
{
    AUTO_JSON json_t *mark = mark_to_json(sandbox->run.marks.init);
    AUTO_FREE char *text = mark ? json_dumps(mark, JSON_COMPACT) : NULL;

    if (text)
        overlays_note_jail(sandbox->part->state, sandbox->part->record->id.text, text);
}

static void on_built(int init_socket, void *context)
{
    struct sandbox *sandbox = context;
    struct run *run = &sandbox->run;
    struct rights socket = {{init_socket}, 1};

    limiter_follow(sandbox->limiter, shim_pidfd(run->shim), root_pidfd(sandbox));
    run->marks.init = mark_of(root_pidfd(sandbox));
    run->marks.is_unused = false;
    note_jail(sandbox);
    sandbox->handlers->on_change(sandbox->context);
    shim_send(run->shim, (struct frame){.header.type = REQUEST_USE_JAIL}, &socket);
    if (run->served && run->served->unseals)
        run->served = NULL; /* it keeps its place, for a second step */
    conclude(NULL, sandbox);
}

static void call_init(json_t *request, void *context)
{
    const struct sandbox *sandbox = context;

    shim_send_json(sandbox->run.shim, REQUEST_CALL_SEED, 0, request);
}

/* Whether the jail was built early with these very mounts. Only the next preparation may rely on
 * that: afterwards, code has run there. */
static bool is_built_for(struct sandbox *sandbox, const struct preparation *preparation)
{
    AUTO_FREE char *built = TAKE(sandbox->run.early_mounts);
    bool has_jail = sandbox_has_jail(sandbox);
    AUTO_FREE char *wanted =
        built || preparation->is_early ? mounts_identify(preparation->mounts) : NULL;

    if (!has_jail && preparation->is_early)
        sandbox->run.early_mounts = TAKE(wanted);
    return has_jail && (preparation->mounts->count == 0 || (built && strcmp(built, wanted) == 0));
}

static void take_refit(struct sandbox *sandbox, struct preparation *first)
{
    struct run *run = &sandbox->run;
    struct error err;

    if (run->is_preparing || (run->shim && !run->is_up))
        return;
    run->served = first;
    if (!sandbox_has_jail(sandbox)) {
        conclude(NULL, sandbox);
        return;
    }
    run->is_preparing = sandbox->backend->refit(sandbox->state, &err);
    if (!run->is_preparing)
        conclude(&err, sandbox);
}

static void take_next_step(void *context)
{
    struct sandbox *sandbox = context;
    const struct sandbox_backend *backend = sandbox->backend;
    struct run *run = &sandbox->run;
    struct preparation *first = TAILQ_FIRST(&sandbox->queue);
    struct error err;

    if (first && first->is_refit) {
        take_refit(sandbox, first);
        return;
    }
    if (!first || !run->is_up || run->is_preparing || sandbox->is_fetching ||
        !limiter_is_ready(sandbox->limiter, sandbox->next_step))
        return;
    if (sandbox->fetch && !sandbox_has_jail(sandbox)) {
        sandbox->is_fetching = true;
        sandbox->fetch(sandbox->fetch_context);
        return;
    }
    run->served = first;
    if (first->unseals && sandbox_has_jail(sandbox)) {
        run->is_preparing = backend->unseal(sandbox->state, &err);
        if (!run->is_preparing)
            conclude(&err, sandbox);
        return;
    }
    if (is_built_for(sandbox, first)) {
        conclude(NULL, sandbox);
        return;
    }
    run->is_preparing =
        sandbox_has_jail(sandbox)
            ? backend->attach(sandbox->state, first->mounts, &err)
            : backend->build(sandbox->state, shim_pidfd(run->shim), first->mounts, &err);
    if (!run->is_preparing)
        conclude(&err, sandbox);
}

void sandbox_await_files(struct sandbox *sandbox, void (*fetch)(void *context), void *context)
{
    sandbox->fetch = fetch;
    sandbox->fetch_context = context;
}

void sandbox_take_files(struct sandbox *sandbox, const struct error *err)
{
    sandbox->is_fetching = false;
    if (err)
        sandbox->run.served = TAILQ_FIRST(&sandbox->queue);
    else
        sandbox->fetch = NULL;
    conclude(err, sandbox);
}

void sandbox_prepare(struct sandbox *sandbox, struct preparation *preparation)
{
    preparation->sandbox = sandbox;
    TAILQ_INSERT_TAIL(&sandbox->queue, preparation, entry);
    timer_start(sandbox->next_step, 0);
}

void sandbox_refit(struct sandbox *sandbox, struct preparation *preparation)
{
    limiter_plan_jail(sandbox->limiter, sandbox->part->profile, &sandbox->jail);
    sandbox->handlers->on_change(sandbox->context);
    preparation->is_refit = true;
    sandbox_prepare(sandbox, preparation);
}

bool sandbox_unseal(struct sandbox *sandbox, struct preparation *preparation, struct error *err)
{
    static const struct jail_mounts no_mounts;

    if (!sandbox->part->profile->allows_root)
        return error_set(err, ERROR_FORBIDDEN,
                         "the profile \"%s\" does not allow root (allow_root)",
                         sandbox->part->profile->name);
    if (!sandbox_start(sandbox, err))
        return false;
    preparation->mounts = &no_mounts;
    preparation->unseals = true;
    sandbox_prepare(sandbox, preparation);
    return true;
}

struct system_access sandbox_system(const struct sandbox *sandbox)
{
    struct mark init = sandbox->run.marks.init;

    return (struct system_access){sandbox->backend->open_root, init.pid, init.started,
                                  sandbox->jail.host_id};
}

/* The jail is asked, so that nothing need be stored for the next gateway. */
bool sandbox_is_unsealed(const struct sandbox *sandbox)
{
    struct system_access access = sandbox_system(sandbox);
    AUTO_CLOSE int root = access.open_root(&access);
    struct statvfs system;

    return root >= 0 && fstatvfs(root, &system) == 0 && !(system.f_flag & ST_RDONLY);
}

void sandbox_limit_output(struct sandbox *sandbox)
{
    json_int_t bytes = sandbox->part->limits->output_bytes;

    if (sandbox->run.shim) {
        shim_send_json(sandbox->run.shim, REQUEST_LIMIT_OUTPUT, 0,
                       json_pack("{sI}", "output_bytes", bytes));
    }
}

static void on_restored(const struct error *err, void *context)
{
    const struct sandbox *sandbox = context;

    if (err)
        log_warning(sandbox->part->record->id.text, "restore its limits: %s", err->message);
}

void sandbox_restore_limits(struct sandbox *sandbox)
{
    sandbox_limit_output(sandbox);
    if (sandbox->restoration.done)
        sandbox_refit(sandbox, &sandbox->restoration);
}

static bool have_same_numbers(const struct jail_limits *one, const struct jail_limits *other)
{
    return one->file_bytes == other->file_bytes && one->processes == other->processes &&
           one->memory_bytes == other->memory_bytes && one->cpus == other->cpus;
}

void sandbox_cancel(struct preparation *preparation)
{
    struct sandbox *sandbox = TAKE(preparation->sandbox);

    if (!sandbox)
        return;
    TAILQ_REMOVE(&sandbox->queue, preparation, entry);
    if (sandbox->run.served == preparation)
        sandbox->run.served = NULL;
}

/* Kills the shim and the jail. `remains` and the result are as for the backend's `stop`. */
static int stop(struct sandbox *sandbox, struct remains *remains)
{
    int root = sandbox->backend->stop(sandbox->state, sandbox->lineage->forks > 0, remains);

    /* Nobody tells a refit's owner that the sandbox was lost, so it keeps its place. */
    for (struct preparation *each = TAILQ_FIRST(&sandbox->queue), *next; each; each = next) {
        next = TAILQ_NEXT(each, entry);
        if (each->is_refit && each != &sandbox->restoration)
            timer_start(sandbox->next_step, 0);
        else
            sandbox_cancel(each);
    }
    limiter_is_ready(sandbox->limiter, NULL);
    network_use_listener(sandbox->network, -1);
    shim_free(sandbox->run.shim);
    free(sandbox->run.early_mounts);
    sandbox->run = (struct run){0};
    return root;
}

void sandbox_drop(struct sandbox *sandbox, const char *why)
{
    AUTO_CLOSE int root = stop(sandbox, NULL);

    sandbox->handlers->on_lost(why, sandbox->context);
}

static void drop(const char *why, void *context)
{
    sandbox_drop(context, why);
}

static void on_hello(int proxy_port, void *context)
{
    struct sandbox *sandbox = context;

    sandbox->run.is_up = true;
    network_use_listener(sandbox->network, proxy_port);
    take_next_step(sandbox);
}

static void on_event(const struct frame *event, struct rights *rights, void *context)
{
    struct sandbox *sandbox = context;
    bool is_report = event->header.type == EVENT_REPORT_END;
    bool has_no_jail = sandbox->run.awaits_report ? is_report && event->header.argument == 0
                                                  : event->header.type == EVENT_JAIL_ENDED;

    sandbox->run.awaits_report &= !is_report;
    if (has_no_jail)
        sandbox->backend->confirm_end(sandbox->state);
    sandbox->handlers->on_event(event, rights, sandbox->context);
}

static bool save(void *context)
{
    struct sandbox *sandbox = context;

    return sandbox->handlers->save(sandbox->context);
}

static const struct shim_handlers shim_handlers = {on_hello, on_event, drop, save};

static struct shim_plan plan_shim(const struct sandbox *sandbox)
{
    return (struct shim_plan){.session_id = sandbox->part->record->id.text,
                              .run_fd = sandbox->part->state->run_fd,
                              .host_id = sandbox->jail.host_id,
                              .limits = sandbox->part->limits};
}

static bool start(struct sandbox *sandbox, const struct sandbox *parent, struct error *err)
{
    struct shim_plan plan = plan_shim(sandbox);
    struct run *run = &sandbox->run;

    if (sandbox->backend->place_shim(sandbox->state, parent ? parent->state : NULL, &plan, err))
        run->shim = shim_start(sandbox->part->loop, &plan, &shim_handlers, sandbox, err);
    if (!run->shim) {
        fd_close(&(int){stop(sandbox, NULL)});
        return false;
    }
    run->marks = (struct sandbox_marks){.shim = mark_of(shim_pidfd(run->shim)), .is_unused = true};
    return true;
}

bool sandbox_start(struct sandbox *sandbox, struct error *err)
{
    if (sandbox->run.shim)
        return true;
    if (!sandbox->lineage)
        return error_set(err, ERROR_CONFLICT, "the session has ended");
    if (!start(sandbox, NULL, err))
        return false;
    sandbox->handlers->on_change(sandbox->context);
    return true;
}

bool sandbox_adopt(struct sandbox *sandbox, const struct sandbox_marks *marks, struct error *err)
{
    struct shim_plan plan = plan_shim(sandbox);
    int pidfd = mark_open(marks->shim);

    if (pidfd < 0)
        return error_errno(err, "find the session's shim");

    struct shim *shim = shim_adopt(sandbox->part->loop, &plan, pidfd, &shim_handlers, sandbox, err);
    if (!shim)
        return false;
    sandbox->run = (struct run){.shim = shim, .marks = *marks, .awaits_report = true};
    sandbox->backend->adopt(sandbox->state, pidfd, marks->init);
    if (root_pidfd(sandbox) >= 0)
        limiter_follow(sandbox->limiter, pidfd, root_pidfd(sandbox));
    return true;
}

bool sandbox_describe(const struct sandbox *sandbox, json_t *object)
{
    AUTO_JSON json_t *ancestors = stored_sandbox_list_ancestors(sandbox->lineage);
    struct stored_sandbox stored = {.marks = sandbox->run.marks,
                                    .jail = sandbox->jail,
                                    .ancestors = ancestors,
                                    .fork_depth = sandbox->fork_depth,
                                    .is_paused = sandbox->is_paused,
                                    .has_node_proxy = sandbox->has_node_proxy};

    /* To store no shim would say that nothing has been sent to one. */
    return (!sandbox->run.shim || stored.marks.shim.pid != 0) &&
           stored_sandbox_write(&stored, object);
}

void sandbox_let_linger(struct sandbox *sandbox, int64_t linger_ms)
{
    struct run *run = &sandbox->run;

    if (run->lingers || run->marks.shim.pid == 0)
        return;
    shim_set_linger(run->shim, linger_ms);
    run->lingers = true;
}

static void on_repeated_excess(const char *why, void *context)
{
    struct sandbox *sandbox = context;

    sandbox->handlers->on_repeated_excess(why, sandbox->context);
}

static size_t count_programs(void *context)
{
    struct sandbox *sandbox = context;

    return sandbox->handlers->count_programs(sandbox->context);
}

static const struct limiter_handlers limiter_handlers = {drop, on_repeated_excess, count_programs};

/* Sets the jail's plan, but for its limits, and returns the lineage that it forks from, or NULL. */
static struct lineage *plan_jail(struct sandbox *sandbox, const struct sandbox_plan *plan)
{
    const struct profile *profile = sandbox->part->profile;
    const struct sandbox *parent = plan->parent;
    const struct state_dir *state = sandbox->part->state;
    const char *id = sandbox->part->record->id.text;
    struct jail_plan *jail = &sandbox->jail;

    sandbox->has_node_proxy = !plan->stored || plan->stored->has_node_proxy;
    if (plan->stored) {
        AUTO_FREE char *views = views_folder(state, id);

        stored_sandbox_plan_jail(plan->stored, plan->workspace, views, jail);
        sandbox->fork_depth = (int)plan->stored->fork_depth;
        sandbox->is_paused = plan->stored->is_paused;
        return stored_sandbox_enter_ancestors(plan->stored, &sandbox->host->lineages,
                                              sandbox->part->record->owner);
    }

    /* A process may join only the namespaces of its own id. */
    jail->action = JAIL_BUILD;
    jail->host_id = parent ? parent->jail.host_id
                           : overlays_user(state, id) ?: host_ids_take(&sandbox->host->ids);
    jail_mounts_add(&jail->mounts, JAIL_MOUNT_WORKSPACE, plan->workspace, JAIL_HOME);
    views_resolve(state, id, &profile->mounts, &jail->mounts);
    named_add_volumes(state, sandbox->part->record->owner, plan->volumes, &jail->mounts);
    jail->root = alloc_string(profile->root);
    jail->guest = guest_plan_copy(&profile->guest);
    string_list_extend(&jail->devices, &profile->devices);
    jail->gpus = json_incref(plan->gpus);
    sandbox->fork_depth = parent ? parent->fork_depth + 1 : 0;
    return parent ? parent->lineage : NULL;
}

struct sandbox *sandbox_new(struct sandbox_host *host, const struct part_context *part,
                            const struct sandbox_plan *plan,
                            const struct sandbox_handlers *handlers, void *context)
{
    struct sandbox *sandbox = alloc_zeroed(sizeof(*sandbox));

    *sandbox =
        (struct sandbox){.host = host, .part = part, .handlers = handlers, .context = context};
    TAILQ_INIT(&sandbox->queue);
    sandbox->next_step = timer_new(part->loop, take_next_step, sandbox);
    sandbox->lineage = lineage_enter(&host->lineages, part->record->id, plan_jail(sandbox, plan));
    sandbox->backend = sandbox->jail.guest.kind == ISOLATION_JAIL ? &jail_backend : &guest_backend;
    sandbox->jail.authority = alloc_string(sealed_secrets_authority(plan->secrets));
    sandbox->limiter =
        limiter_new(host->host_limits, part, &sandbox->jail, &limiter_handlers, sandbox);
    if (plan->stored)
        limiter_adopt_files(sandbox->limiter);
    if (plan->stored && !have_same_numbers(&plan->stored->jail.limits, &sandbox->jail.limits))
        sandbox->restoration = (struct preparation){.done = on_restored, .context = sandbox};
    sandbox->network = network_new(part, sandbox->jail.host_id, plan->allow, plan->secrets,
                                   handlers->on_use, context);
    sandbox->state = sandbox->backend->create(&(struct backend_plan){.part = part,
                                                                     .host = host,
                                                                     .jail = &sandbox->jail,
                                                                     .limiter = sandbox->limiter,
                                                                     .on_built = on_built,
                                                                     .on_finished = conclude,
                                                                     .call_init = call_init,
                                                                     .context = sandbox});

    /* If this fails, so does the fork when it asks for the sandbox or the seed. */
    if (plan->parent)
        start(sandbox, plan->parent, &(struct error){0});
    return sandbox;
}

void sandbox_assign(struct sandbox *sandbox)
{
    alloc_replace(&sandbox->lineage->owner, sandbox->part->record->owner);
    sandbox->lineage->memory_mb = sandbox->part->limits->memory_mb;
}

struct remains *sandbox_end(struct sandbox *sandbox, bool is_deleted)
{
    struct remains *remains = remains_new();

    if (sandbox->run.shim)
        remains_add_process(remains, shim_pidfd(sandbox->run.shim));
    remains_add_process(remains, network_proxy_pidfd(sandbox->network));

    int root = stop(sandbox, remains);
    limiter_close(sandbox->limiter);
    lineage_leave(TAKE(sandbox->lineage), sandbox->host->cleaner, root, is_deleted);
    return remains;
}

void sandbox_free(struct sandbox *sandbox)
{
    if (!sandbox)
        return;
    sandbox->backend->destroy(sandbox->state);
    network_free(sandbox->network);
    limiter_free(sandbox->limiter);
    timer_free(sandbox->next_step);
    jail_plan_clear(&sandbox->jail);
    free(sandbox);
}

struct shim *sandbox_shim(const struct sandbox *sandbox)
{
    return sandbox->run.shim;
}

struct limiter *sandbox_limiter(const struct sandbox *sandbox)
{
    return sandbox->limiter;
}

struct network *sandbox_network(const struct sandbox *sandbox)
{
    return sandbox->network;
}

bool sandbox_has_jail(const struct sandbox *sandbox)
{
    return sandbox->run.is_up && root_pidfd(sandbox) >= 0;
}

const struct jail_plan *sandbox_jail(const struct sandbox *sandbox)
{
    return &sandbox->jail;
}

void sandbox_set_variables(const struct sandbox *sandbox, struct string_list *env)
{
    const struct profile *profile = sandbox->part->profile;

    json_field_variables(sandbox->jail.gpus, "env", env, &(struct error){0});
    sealed_secrets_set_variables(network_secrets(sandbox->network), profile, env);

    /* Node would not start if it were told to load a script that is not there. */
    if (!sandbox->has_node_proxy)
        string_list_set_variable(env, "NODE_OPTIONS",
                                 string_list_variable(&profile->env, "NODE_OPTIONS") ?: "");
}

int sandbox_fork_depth(const struct sandbox *sandbox)
{
    return sandbox->fork_depth;
}

void sandbox_set_paused(struct sandbox *sandbox, bool paused, void (*done)(void *context),
                        void *context)
{
    bool is_change = sandbox->is_paused != paused;

    sandbox->is_paused = paused;
    sandbox->handlers->on_change(sandbox->context);
    if (sandbox->run.shim)
        shim_set_paused(sandbox->run.shim, paused);
    limiter_set_paused(sandbox->limiter, paused, done, context);
    if (is_change)
        sandbox->handlers->on_pause(paused, sandbox->context);
}

void sandbox_restore_pause(struct sandbox *sandbox)
{
    if (!sandbox->run.shim)
        return;
    shim_set_paused(sandbox->run.shim, sandbox->is_paused);
    limiter_adopt_pause(sandbox->limiter, sandbox->is_paused);
}

bool sandbox_is_paused(const struct sandbox *sandbox)
{
    return sandbox->is_paused;
}

bool sandbox_check_awake(const struct sandbox *sandbox, struct error *err)
{
    return !sandbox->is_paused ||
           error_set(err, ERROR_CONFLICT, "the session is paused: resume it first");
}

void sandbox_wake(struct sandbox *sandbox)
{
    if (sandbox->is_paused)
        sandbox_set_paused(sandbox, false, NULL, NULL);
}

int sandbox_make_seed_socket(struct sandbox *sandbox, struct rights *rights, struct error *err)
{
    int pair[2];

    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, pair) < 0) {
        error_errno(err, "make a socket pair");
        return -1;
    }

    AUTO_CLOSE int seed_socket = pair[0];
    rights->fds[rights->count++] = pair[1];
    if (sandbox && !sandbox->backend->open_entrance(sandbox->state, rights, err))
        return -1;
    return fd_take(&seed_socket);
}

int sandbox_order_from_template(struct sandbox *sandbox, const struct launch *launch,
                                struct template_wait *wait, struct error *err)
{
    CLEANUP(rights_close) struct rights rights = {0};

    if (sandbox_is_unsealed(sandbox)) {
        error_set(err, ERROR_CONFLICT, "the session may have changed its system's files");
        return -1;
    }

    /* First, so that no template is built for a kind of sandbox that a process cannot join. */
    AUTO_CLOSE int seed_socket = sandbox_make_seed_socket(sandbox, &rights, err);
    if (seed_socket < 0)
        return -1;

    struct template *template =
        templates_find(sandbox->host->templates, sandbox->part->profile, launch, wait, err);
    if (!template || !template_order(template, &rights, sandbox->jail.host_id, err))
        return -1;
    return fd_take(&seed_socket);
}
