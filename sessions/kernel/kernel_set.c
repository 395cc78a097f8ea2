#include "sessions/kernel/kernel_set.h"

#include <stdlib.h>
#include <sys/param.h>

#include "protocol/base/alloc.h"
#include "protocol/base/json_field.h"
#include "protocol/base/log.h"
#include "sessions/kernel/handover.h"
#include "sessions/kernel/kernel_state.h"
#include "sessions/kernelspec/public.h"
#include "sessions/policy/public.h"

struct kernel_set *kernel_set_new(const struct part_context *part, struct sandbox *sandbox,
                                  const struct kernel_startup *startup,
                                  const struct kernel_set_handlers *handlers, void *context)
{
    struct kernel_set *set = alloc_zeroed(sizeof(*set));

    *set = (struct kernel_set){.part = part,
                               .sandbox = sandbox,
                               .startup = startup,
                               .handlers = handlers,
                               .context = context};
    return set;
}

void kernel_set_free(struct kernel_set *set)
{
    free(set);
}

struct kernel *kernel_set_at(const struct kernel_set *set, size_t index)
{
    return index < set->count ? set->kernels[index] : NULL;
}

size_t kernel_set_count(const struct kernel_set *set)
{
    return set->count;
}

bool kernel_set_is_empty(const struct kernel_set *set)
{
    return set->count == 0 && !set->spare;
}

struct kernel *kernel_set_by_number(const struct kernel_set *set, uint32_t number)
{
    for (size_t i = 0; i < set->count; i++) {
        if (set->kernels[i]->number == number)
            return set->kernels[i];
    }
    return set->spare && set->spare->number == number ? set->spare : NULL;
}

uint32_t kernel_set_last_number(const struct kernel_set *set)
{
    return set->last_number;
}

void kernel_set_reserve_number(struct kernel_set *set, uint32_t number)
{
    set->last_number = MAX(set->last_number, number);
}

void *kernel_set_context_of(const struct kernel *kernel)
{
    return kernel->set->context;
}

void kernel_set_remove(struct kernel_set *set, const struct kernel *kernel)
{
    size_t kept = 0;

    if (set->spare == kernel)
        set->spare = NULL;
    for (size_t i = 0; i < set->count; i++) {
        if (set->kernels[i] != kernel)
            set->kernels[kept++] = set->kernels[i];
    }
    set->count = kept;
    set->handlers->on_remove(set->context);
}

static bool may_start(const struct kernel_set *set, struct error *err)
{
    const struct kernel_startup *startup = set->startup;

    if (!set->handlers->may_add(set->context, err))
        return false;
    return set->spare ||
           start_queue_length_of(startup->queue, set->part->record->owner) <
               startup->max_starts_per_owner ||
           error_set(err, ERROR_UNAVAILABLE,
                     "too many of this token's kernels are starting (max_waiting)");
}

static bool has_room(const struct kernel_set *set, struct error *err)
{
    return set->count < CONTROL_MAX_KERNELS ||
           error_set(err, ERROR_CONFLICT, "a session has at most %d kernels", CONTROL_MAX_KERNELS);
}

/* Returns the kernelspec, and fills `launch`. */
static struct kernelspec *plan(const struct kernel_set *set, const char *id,
                               const struct kernel_request *request, struct launch *launch,
                               struct error *err)
{
    const struct part_context *part = set->part;
    AUTO_STRINGS struct string_list env = {0};

    sandbox_set_variables(set->sandbox, &env);
    if (!json_field_variables(part->record->settings, "env", &env, err))
        return NULL;
    if (request->env)
        string_list_merge_variables(&env, request->env);
    string_list_set_variable(&env, "KERNEL_ID", id);

    struct kernelspec *spec = catalog_load(part->profile, request->spec_name, err);
    if (spec &&
        launch_plan(launch, spec, part->profile, part->limits, &env,
                    request->cwd ? request->cwd : JAIL_HOME, err) &&
        secrets_check(set->startup->secrets, &launch->mounts, err))
        return spec;
    kernelspec_free(spec);
    return NULL;
}

bool kernel_set_plan(const struct kernel_set *set, const char *spec_name, struct launch *launch,
                     struct error *err)
{
    struct kernelspec *spec =
        plan(set, "", &(struct kernel_request){.spec_name = spec_name}, launch, err);
    bool is_found = spec != NULL;

    kernelspec_free(spec);
    return is_found;
}

bool kernel_set_list_mounts(const struct kernel_set *set, const char *spec_name,
                            struct jail_mounts *mounts, struct error *err)
{
    CLEANUP(launch_clear) struct launch launch = {0};
    bool is_found = kernel_set_plan(set, spec_name, &launch, err);

    jail_mounts_extend(mounts, &launch.mounts);
    return is_found;
}

struct kernel *kernel_set_add_spare(struct kernel_set *set, const char *spec_name,
                                    struct error *err)
{
    CLEANUP(launch_clear) struct launch launch = {0};
    struct kernel_request request = {.spec_name = spec_name};
    struct uuid id = uuid_new();
    struct kernelspec *spec =
        may_start(set, err) ? plan(set, id.text, &request, &launch, err) : NULL;

    if (spec)
        set->spare = kernel_new(set, id.text, ++set->last_number, spec, &launch);
    return set->spare;
}

/* Takes over `spec`, and from `launch` what it needs. */
static struct kernel *claim_or_start(struct kernel_set *set, const char *id,
                                     struct kernelspec *spec, struct launch *launch)
{
    struct kernel *spare = set->spare;

    if (spare && strcmp(spare->id, id) == 0 && !kernel_is_leaving(spare) &&
        handover_begin(spare, launch)) {
        kernelspec_free(spec);
        kernel_claim_spare(spare, launch);
        return TAKE(set->spare);
    }
    if (spare)
        kernel_discard(spare);
    return kernel_new(set, id, ++set->last_number, spec, launch);
}

static struct kernel *append(struct kernel_set *set, struct kernel *kernel)
{
    set->kernels[set->count++] = kernel;
    set->handlers->on_add(kernel, set->context);
    return kernel;
}

struct kernel *kernel_set_recover(struct kernel_set *set, const char *id, uint32_t number,
                                  const struct kernel_request *request, struct error *err)
{
    CLEANUP(launch_clear) struct launch launch = {0};
    struct kernelspec *spec = has_room(set, err) ? plan(set, id, request, &launch, err) : NULL;

    return spec ? append(set, kernel_recover(set, id, number, spec, &launch)) : NULL;
}

struct kernel *kernel_set_add(struct kernel_set *set, const struct kernel_request *request,
                              struct error *err)
{
    CLEANUP(launch_clear) struct launch launch = {0};
    AUTO_FREE char *id = alloc_string(request->id
                                          ?: set->count == 0 && set->spare ? set->spare->id
                                                                           : uuid_new().text);
    struct kernelspec *spec =
        has_room(set, err) && may_start(set, err) ? plan(set, id, request, &launch, err) : NULL;

    if (!spec)
        return NULL;
    log_info(set->part->record->id.text, "starting kernel %s (%s)", id, spec->name);

    struct kernel *kernel = claim_or_start(set, id, spec, &launch);
    kernel_audit(kernel, NULL, "kernel_start");
    return append(set, kernel);
}

void kernel_set_stop(struct kernel_set *set, bool kills_idle)
{
    for (size_t i = 0; i < set->count; i++) {
        if (kills_idle && !kernel_is_busy(set->kernels[i]))
            kernel_discard(set->kernels[i]);
        else
            kernel_stop(set->kernels[i]);
    }
    if (set->spare)
        kernel_discard(set->spare);
}

bool kernel_set_take_event(struct kernel_set *set, const struct frame *event, struct error *err)
{
    struct kernel *kernel = kernel_set_by_number(set, event->header.target);

    return !kernel || kernel_take_event(kernel, event, err);
}

void kernel_set_lose_sandbox(struct kernel_set *set, const char *why)
{
    struct death cause;

    death_set(&cause, "sandbox", "%s", why);
    for (size_t i = 0; i < set->count; i++)
        kernel_lose_sandbox(set->kernels[i], &cause);
    if (set->spare)
        kernel_lose_sandbox(set->spare, &cause);
}

void kernel_set_follow_limits(struct kernel_set *set, const struct limits *before)
{
    for (size_t i = 0; i < kernel_set_count(set); i++)
        launch_follow_limits(&kernel_set_at(set, i)->launch, before, set->part->limits);
}
