#include "sessions/session/fork/fork.h"

#include <stdlib.h>

#include "protocol/base/alloc.h"
#include "protocol/base/fd.h"
#include "protocol/base/json_field.h"
#include "sessions/kernel/public.h"
#include "sessions/notebook/public.h"
#include "sessions/session/fork/carriage.h"
#include "sessions/session/fork/steps.h"
#include "sessions/session/private.h"
#include "sessions/session/scratch.h"
#include "sessions/store/public.h"

struct fork {
    struct operation base; /* its `product` is the new session */
    json_t *limits;
    json_t *metadata;
    int64_t inherited_processes; /* the RLIMIT_NPROC that its kernel brings from the parent */
    bool with_variables;         /* in a copy of the kernel's process */
    bool is_carried;             /* they go through saved state instead */
    struct carriage carriage;
    int unfinished;         /* of the jail and the seed, if they are made at the same time */
    bool is_layered;        /* its trees may be overlays, so they come before its jail */
    struct filling filling; /* once the copy has begun */

    struct uuid id;
    struct kernel *kernel; /* the new session's; NULL once it has gone */
    struct observer observer;
    struct preparation preparation;
    struct notebook_copy *notebook;
    struct scratch_job *scratch;
    json_t *bundle;
    int seed_socket;
};

static void conclude(struct operation *operation, bool succeeded)
{
    struct fork *fork = (struct fork *)operation;

    observer_remove(&fork->observer);
    sandbox_cancel(&fork->preparation);
    notebook_copy_cancel(fork->notebook);
    scratch_cancel(fork->scratch);
    if (fork->bundle && operation->session)
        scratch_discard(operation->session, fork->bundle);
    if (fork->bundle && succeeded)
        scratch_discard(operation->product, fork->bundle);
    json_decref(fork->bundle);
    fd_close(&fork->seed_socket);
    carriage_clear(&fork->carriage);
    json_decref(fork->limits);
    json_decref(fork->metadata);
    own_files_end_filling(operation->manager, &fork->filling);
    if (succeeded) {
        session_confirm(operation->product);
        return;
    }
    if (operation->product)
        session_delete(operation->product, "the fork was not completed", &(struct error){0});
    else if (fork->filling.sharing)
        cleaner_clear_workspace(operation->manager->sandboxes.cleaner, fork->id.text);
}

static void on_unpacked(const struct scratch_result *result, void *context)
{
    struct fork *fork = context;

    fork->scratch = NULL;
    json_array_append(fork->base.not_carried, result->loss);
    operation_succeed(&fork->base);
}

static void take_ready(struct fork *fork)
{
    struct session *child = fork->base.product;
    struct error err;

    if (fork->with_variables && !limiter_holds_all(sandbox_limiter(child->sandbox))) {
        error_set(&err, ERROR_CONFLICT, "the kernel did not join the fork's cgroup");
        operation_fail(&fork->base, &err);
        return;
    }
    audit_record(audit_on(session_record(child), fork->base.actor), "session_fork",
                 json_pack("{ss}", "parent", record_setting(session_record(child), "forked_from")));
    if (!fork->bundle)
        operation_succeed(&fork->base);
    else if (!fork->scratch)
        fork->scratch = scratch_unpack(child, fork->bundle, on_unpacked, fork);
}

static void on_refitted(const struct error *failure, void *context)
{
    struct fork *fork = context;

    if (failure)
        operation_fail(&fork->base, failure);
    else if (!fork->base.has_failed)
        take_ready(fork);
}

/* The jail's filter keeps the kernel from changing that limit itself. */
static void fit_kernel(struct fork *fork)
{
    struct sandbox *sandbox = fork->base.product->sandbox;

    if (!fork->with_variables ||
        sandbox_jail(sandbox)->limits.processes == fork->inherited_processes) {
        take_ready(fork);
        return;
    }
    sandbox_cancel(&fork->preparation);
    fork->preparation = (struct preparation){.done = on_refitted, .context = fork};
    sandbox_refit(sandbox, &fork->preparation);
}

static void on_loaded(struct operation *operation)
{
    take_ready((struct fork *)operation);
}

static void on_change(enum kernel_change change, void *context)
{
    struct fork *fork = context;
    const struct death *death = kernel_death(fork->kernel);
    struct error err;

    /* A load goes on in the next process if a variable kills this one. */
    if (fork->carriage.transfer && (change == KERNEL_READY || change == KERNEL_EXITED))
        return;
    if (change == KERNEL_READY && fork->is_carried && !fork->base.has_failed) {
        carriage_load(&fork->carriage, fork->kernel, on_loaded);
        return;
    }
    if (change == KERNEL_READY) {
        fit_kernel(fork);
        return;
    }
    error_set(&err, ERROR_CONFLICT, "the fork's kernel could not start: %s",
              death ? death->text : "it was shut down");
    operation_fail(&fork->base, &err);
    sandbox_cancel(&fork->preparation);
    if (change == KERNEL_GONE) {
        observer_remove(&fork->observer);
        fork->kernel = NULL;
        fork->base.product = NULL;
    }
}

static void on_notebook_copied(void *context, const struct error *failure)
{
    struct fork *fork = context;

    fork->notebook = NULL;
    if (failure)
        operation_fail(&fork->base, failure);
    if (fork->base.has_failed)
        return;
    if (fork->with_variables || fork->is_carried)
        runner_inherit(fork->base.product->runner, fork->kernel, fork->base.session->runner,
                       fork->base.kernel);
    operation_end_turn(&fork->base);
    if (fork->kernel)
        starter_release(kernel_starter(fork->kernel), fd_take(&fork->seed_socket), "fork");
    else
        take_ready(fork);
}

static void copy_notebook(struct operation *operation)
{
    struct fork *fork = (struct fork *)operation;
    const struct manager *manager = operation->manager;
    struct error err;

    fork->notebook = notebook_copy_start(
        manager->loop, manager->store, manager->importer, session_record(operation->session)->key,
        session_record(operation->product)->key, on_notebook_copied, fork, &err);
    if (!fork->notebook)
        operation_fail(operation, &err);
}

/* The kernel makes its way into the jail while the files and the notebook are copied. */
static bool order_kernel(struct fork *fork, struct error *err)
{
    struct operation *operation = &fork->base;
    struct sandbox *sandbox = operation->product->sandbox;

    if (!fork->with_variables)
        return true;
    fork->seed_socket =
        sandbox_start(sandbox, err)
            ? seed_order(operation->session->sandbox, operation->seed, sandbox, true, err)
            : -1;
    if (fork->seed_socket >= 0)
        operation_hand_seed_over(operation);
    return fork->seed_socket >= 0;
}

static bool copy_files(struct operation *operation, struct error *err)
{
    struct filling *filling = &((struct fork *)operation)->filling;

    file_source_inspect(&operation->source);
    filling->from = session_files_copy(&operation->source.files);
    return session_files_fill(filling, &operation->copy_tree, err);
}

static void release_jail(struct operation *operation)
{
    runner_reopen_workspace(operation->product->runner, operation->manager->changes);
    sandbox_take_files(operation->product->sandbox, NULL);
}

/* Plain copies wait for the jail, because a disk quota covers only what is made after it. */
static void on_part_made(struct operation *operation)
{
    struct fork *fork = (struct fork *)operation;
    struct error err;

    if (--fork->unfinished > 0 || operation->has_failed)
        return;
    if (!fork->is_layered && !order_kernel(fork, &err)) {
        operation_fail(operation, &err);
        return;
    }
    fork->filling = own_files_plan_filling(operation->product);
    if (!fork->is_layered)
        fork->filling.host_id = 0;
    operation->copy_tree.max_bytes = session_limits(operation->product)->disk_mb * (int64_t)MIB;
    operation_work(operation, copy_files, fork->is_layered ? release_jail : copy_notebook);
}

static void on_files_wanted(void *context)
{
    on_part_made(context);
}

static void on_jail_built(const struct error *failure, void *context)
{
    struct fork *fork = context;
    struct error err;

    if (failure)
        operation_fail(&fork->base, failure);
    else if (!fork->is_layered)
        on_part_made(&fork->base);
    else if (fork->base.has_failed)
        return;
    else if (order_kernel(fork, &err))
        copy_notebook(&fork->base);
    else
        operation_fail(&fork->base, &err);
}

/* It borrows from the fork, the parent and `network`. */
static struct session_request describe_child(const struct fork *fork, json_t *network)
{
    struct session *parent = fork->base.session;
    const struct record *record = session_record(parent);

    return (struct session_request){
        .profile = parent->profile,
        .limits = fork->limits,
        .owner = parent->owner,
        .network = network,
        .kernel = record_setting(record, "kernel"),
        .env = json_object_get(record->settings, "env"),
        .metadata = fork->metadata,
        .volumes = json_object_get(record->settings, VOLUMES_SETTING),
        .keeps_tmp = json_is_true(json_object_get(record->settings, SCRATCH_SETTING)),
        .is_provisional = true,
        .parent = parent,
        .is_nested = fork->with_variables};
}

static bool add_kernel(struct fork *fork, struct session *child, struct error *err)
{
    struct kernel *model = fork->base.kernel;
    struct kernel_request request = {.spec_name = kernel_spec(model)->name,
                                     .cwd = launch_cwd(kernel_starter(model)->launch)};

    fork->kernel = session_add_kernel(child, &request, err);
    if (!fork->kernel)
        return false;
    starter_hold(kernel_starter(fork->kernel), NULL);
    fork->observer = (struct observer){.on_change = on_change, .context = fork};
    kernel_observe(fork->kernel, &fork->observer);
    return true;
}

static bool create_child(struct fork *fork, struct error *err)
{
    static const struct jail_mounts no_mounts;
    struct operation *operation = &fork->base;
    AUTO_JSON json_t *network = session_network(operation->session);
    struct session_request request = describe_child(fork, network);
    struct session *child = manager_create_session(operation->manager, &request, err);

    if (!child)
        return false;
    if (operation->kernel && !add_kernel(fork, child, err)) {
        session_delete(child, err->message, &(struct error){0});
        return false;
    }
    operation->product = child;
    fork->id = session_record(child)->id;

    if (!sandbox_start(child->sandbox, err))
        return false;
    fork->preparation = (struct preparation){
        .mounts = fork->kernel ? &kernel_starter(fork->kernel)->launch->mounts : &no_mounts,
        .done = on_jail_built,
        .context = fork,
        .is_early = true};
    if (fork->is_layered)
        sandbox_await_files(child->sandbox, on_files_wanted, fork);
    sandbox_prepare(child->sandbox, &fork->preparation);
    return true;
}

static void make_jail(struct operation *operation)
{
    struct fork *fork = (struct fork *)operation;
    struct error err;

    if (operation->has_failed)
        return;
    if (fork->with_variables && !sandbox_has_jail(operation->session->sandbox)) {
        error_set(&err, ERROR_CONFLICT, "the session's jail has ended, and its variables with it");
        operation_fail(operation, &err);
    } else if (!create_child(fork, &err)) {
        operation_fail(operation, &err);
    }
}

/* The jail is made while the seed is, unless the seed could be long in coming, or the parent has no
 * jail yet in which to nest it. */
static void begin(struct operation *operation)
{
    struct fork *fork = (struct fork *)operation;

    fork->unfinished = 1;
    if (fork->is_carried) {
        operation_leave_rest(operation, 1);
        carriage_save(&fork->carriage, operation, make_jail);
    } else if (!fork->with_variables) {
        operation_leave_rest(operation, 0);
        make_jail(operation);
    } else if (sandbox_has_jail(operation->session->sandbox) &&
               !kernel_is_busy(operation->kernel)) {
        fork->unfinished++;
        operation_make_seed(operation, on_part_made);
        if (!operation->has_failed)
            shim_flush(sandbox_shim(operation->session->sandbox));
        make_jail(operation);
    } else {
        operation_make_seed(operation, make_jail);
    }
}

static bool weigh_files(struct operation *operation, struct error *err)
{
    ((struct fork *)operation)->is_layered = file_source_weigh(&operation->source);
    return true;
}

static void open_files(struct operation *operation)
{
    operation_open_files(operation);
    if (operation->manager->sharing.has_overlays)
        operation_work(operation, weigh_files, begin);
    else
        begin(operation);
}

static void on_packed(const struct scratch_result *result, void *context)
{
    struct fork *fork = context;

    fork->scratch = NULL;
    fork->bundle = json_incref(result->bundle);
    json_array_append(fork->base.not_carried, result->loss);
    if (!fork->base.has_failed)
        open_files(&fork->base);
}

static void on_turn(struct operation *operation)
{
    struct fork *fork = (struct fork *)operation;

    if (scratch_is_kept(operation->session))
        fork->scratch =
            scratch_pack(operation->session, operation->manager->save_timeout_s, on_packed, fork);
    else
        open_files(operation);
}

bool fork_is_allowed(const struct session *session, struct error *err)
{
    return session_profile(session)->allows_fork ||
           error_set(err, ERROR_FORBIDDEN, "the profile \"%s\" does not allow forks or checkpoints",
                     session_profile(session)->name);
}

static bool can_carry_variables(const struct operation *operation, struct error *err)
{
    if (((const struct fork *)operation)->is_carried)
        return transfer_is_possible(operation->kernel) ||
               error_set(err, ERROR_CONFLICT,
                         "fork it with \"variables\": false: only Python's and R's can be saved");
    if (sandbox_fork_depth(operation->session->sandbox) >= FORK_MAX_DEPTH)
        return error_set(err, ERROR_CONFLICT, "forks nest at most %d deep", FORK_MAX_DEPTH);
    return seed_is_possible(operation->kernel, err) ||
           error_wrap(err, "fork it with \"variables\": false");
}

struct operation *fork_session(struct manager *manager, struct session *parent,
                               const struct fork_request *request,
                               const struct operation_caller *caller, struct error *err)
{
    struct operation *operation =
        fork_is_allowed(parent, err)
            ? operation_new_even_if_bare(sizeof(struct fork), parent, false, caller, err)
            : NULL;
    struct fork *fork = (struct fork *)operation;
    struct error refusal;

    if (!operation)
        return NULL;
    operation->conclude = conclude;
    operation->needs_caller = true;
    fork->seed_socket = -1;
    fork->carriage.file = -1;

    bool wants_variables = !request->without_variables && operation->kernel;
    fork->is_carried =
        wants_variables && (sandbox_jail(parent->sandbox)->guest.kind != ISOLATION_JAIL ||
                            parent->profile->guest.kind != ISOLATION_JAIL);
    fork->with_variables = wants_variables && !fork->is_carried;
    fork->inherited_processes = sandbox_jail(parent->sandbox)->limits.processes;
    fork->limits = limits_to_json(session_limits(parent));
    json_object_update(fork->limits, request->limits);
    fork->metadata = json_incref(
        request->metadata ? request->metadata
                          : json_object_get(session_record(parent)->settings, "metadata"));

    struct session_request child = describe_child(fork, NULL);
    if ((wants_variables && !can_carry_variables(operation, &refusal)) ||
        !manager_would_admit(manager, &child, &refusal))
        operation_fail(operation, &refusal);
    else
        operation_await_turn(operation, request->wait_s > 0 ? request->wait_s : FORK_DEFAULT_WAIT_S,
                             on_turn);
    return operation;
}
