#include "sessions/kernel/kernel_state.h"

#include <math.h>
#include <stdlib.h>

#include "protocol/base/alloc.h"
#include "protocol/base/clock.h"
#include "protocol/base/json_check.h"
#include "protocol/base/json_field.h"
#include "protocol/base/json_raw.h"
#include "protocol/base/log.h"
#include "protocol/base/members.h"
#include "protocol/base/timer.h"
#include "sessions/store/public.h"

enum {
    MAX_CRASHES = 5,
    /* A kernel that has lasted this long was not caught in a loop of crashes. */
    STABLE_MS = 10 * 1000,
    /* The shim kills a kernel well within this, so past it the shim itself is stuck. */
    STOP_TIMEOUT_MS = 15 * 1000,
};

void kernel_publish(struct kernel *kernel, struct message *message)
{
    observers_tell_message(&kernel->observers, message, 0);
    message_release(message);
}

static void publish_state(struct kernel *kernel, const char *state)
{
    AUTO_BUFFER struct buffer content = {0};

    MEMBERS_OPEN(&content, MEMBER_TEXT("execution_state", state));
    if (kernel->is_dying)
        MEMBERS_ADD(&content, MEMBER_TEXT("cause", kernel->death.text));
    buffer_add(&content, "}");
    kernel_publish(kernel, compose_message(&kernel->author, CHANNEL_IOPUB, "status", BYTES("{}"),
                                           buffer_bytes(&content)));
}

static void touch(struct kernel *kernel)
{
    kernel->last_activity_us = clock_wall_us();
    kernel->set->handlers->on_use(kernel->set->context);
}

static void forget_cell(struct kernel *kernel)
{
    kernel->lead_in_ends_ms = 0;
    timer_stop(kernel->late_interrupt);
}

static void enter_phase(struct kernel *kernel, enum phase phase)
{
    kernel->phase = phase;
    timer_stop(kernel->timer);
    forget_cell(kernel);
    kernel->is_claimed = false;
    if (phase != PHASE_STARTING)
        starter_stop(&kernel->starter);

    if (phase == PHASE_PREPARING)
        starter_begin(&kernel->starter);
    else if (phase == PHASE_STARTING)
        timer_start(kernel->timer, kernel->set->startup->timeout_ms);
    else if (phase == PHASE_STOPPING)
        timer_start(kernel->timer, STOP_TIMEOUT_MS);
    else if (phase == PHASE_GONE)
        timer_start(kernel->timer, 0);
}

/* The shim holds nothing of the kernel any longer, unless a restart is to follow. */
static void pursue_goal(struct kernel *kernel)
{
    kernel->activity = (struct activity){0};
    kernel->silent = false;
    if (kernel->goal == GOAL_LEAVE) {
        enter_phase(kernel, PHASE_GONE);
    } else if (kernel->goal == GOAL_DIE) {
        enter_phase(kernel, PHASE_DEAD);
        publish_state(kernel, "dead");
        observers_tell_change(&kernel->observers, KERNEL_DEAD);
    } else {
        enter_phase(kernel, PHASE_PREPARING);
        if (kernel->is_dying)
            publish_state(kernel, "restarting");
    }
    kernel->is_dying = false;
}

static void end_process(struct kernel *kernel, enum goal goal, bool kill)
{
    struct shim *shim = sandbox_shim(kernel->set->sandbox);

    sandbox_wake(kernel->set->sandbox);
    kernel->goal = goal;
    if (goal == GOAL_LEAVE)
        kernel->set->handlers->on_change(kernel->set->context);
    if (!shim) {
        pursue_goal(kernel);
        return;
    }
    shim_send_json(shim, REQUEST_STOP_KERNEL, kernel->number,
                   json_pack("{sb sb}", "restart", goal == GOAL_RUN, "kill", kill));
    if (kernel->phase != PHASE_STOPPING)
        enter_phase(kernel, PHASE_STOPPING);
}

static void stop(struct kernel *kernel, enum goal goal)
{
    end_process(kernel, goal, false);
}

void kernel_note_death_untold(struct kernel *kernel, bool is_untold)
{
    if (kernel->death_untold == is_untold)
        return;
    kernel->death_untold = is_untold;
    kernel->set->handlers->on_change(kernel->set->context);
}

static void record_death(struct kernel *kernel, const struct death *death)
{
    if (kernel->phase == PHASE_RUNNING && clock_now_ms() - kernel->ready_at_ms > STABLE_MS)
        kernel->crashes = 0;
    kernel->crashes++;
    kernel->set->handlers->on_death(death, kernel->set->context);
    kernel->death = *death;
    kernel->is_dying = true;
    kernel_note_death_untold(kernel, true);
    log_warning(kernel->set->part->record->id.text, "kernel %s died: %s", kernel->id, death->text);
}

static void fail_to_start(struct kernel *kernel, const char *reason, const char *why)
{
    struct death death;

    death_set(&death, reason, "%s", why);
    record_death(kernel, &death);
    stop(kernel, GOAL_DIE);
}

/* The process has ended, whether or not anyone asked. */
static void carry_on(struct kernel *kernel)
{
    bool hopeless = !kernel->has_run || kernel->crashes >= MAX_CRASHES;

    if (kernel->phase != PHASE_STOPPING && hopeless)
        stop(kernel, GOAL_DIE);
    else
        pursue_goal(kernel);
    observers_tell_change(&kernel->observers, KERNEL_EXITED);
}

static void on_started(const struct error *err, void *context)
{
    if (err)
        fail_to_start(context, err->kind == ERROR_NO_SPACE ? "disk" : "start", err->message);
    else
        enter_phase(context, PHASE_STARTING);
}

static void on_admitted(void *context)
{
    struct kernel *kernel = context;

    sandbox_wake(kernel->set->sandbox);
    timer_start(kernel->timer, kernel->set->startup->timeout_ms);
}

static void become_ready(struct kernel *kernel)
{
    enter_phase(kernel, PHASE_RUNNING);
    kernel->has_run = true;
    kernel->ready_at_ms = clock_now_ms();
    touch(kernel);
    publish_state(kernel, "idle");
    observers_tell_change(&kernel->observers, KERNEL_READY);
}

static void kernel_free(struct kernel *kernel)
{
    observers_tell_change(&kernel->observers, KERNEL_GONE);
    observers_clear(&kernel->observers);
    internal_requests_clear(&kernel->internal_requests);
    inflight_clear(&kernel->inflight, NULL, NULL);
    kernel_set_remove(kernel->set, kernel);
    timer_free(kernel->timer);
    timer_free(kernel->late_interrupt);
    starter_clear(&kernel->starter);
    message_release(kernel->info);
    launch_clear(&kernel->launch);
    kernelspec_free(kernel->spec);
    free(kernel->id);
    free(kernel);
}

static void on_timer(void *context)
{
    struct kernel *kernel = context;

    if (kernel->phase == PHASE_GONE) {
        kernel_free(kernel);
    } else if (kernel->is_claimed) {
        if (kernel->info)
            kernel_publish(kernel, TAKE(kernel->info));
        become_ready(kernel);
    } else if (kernel->phase == PHASE_STOPPING) {
        sandbox_drop(kernel->set->sandbox, "the session's shim stopped answering");
    } else {
        AUTO_FREE char *why = alloc_format("it did not answer within %g s (start_timeout_s)",
                                           (double)kernel->set->startup->timeout_ms / 1000);
        fail_to_start(kernel, "start", why);
    }
}

static void take_ready(struct kernel *kernel, const struct frame *event)
{
    AUTO_JSON json_t *json = control_decode(event, &(struct error){0});
    const char *cold = json_string_value(json_object_get(json, "cold"));

    if (kernel->phase != PHASE_STARTING)
        return;
    if (cold)
        starter_note_cold(&kernel->starter, cold);
    if (kernel->starter.why_cold)
        log_debug(kernel->set->part->record->id.text, "kernel %s started cold: %s", kernel->id,
                  kernel->starter.why_cold);
    kernel->set->handlers->on_change(kernel->set->context);
    become_ready(kernel);
}

static bool take_exit(struct kernel *kernel, const struct frame *event, struct error *err)
{
    AUTO_JSON json_t *outcome = control_decode(event, err);
    struct death death;
    bool is_unasked = kernel->phase == PHASE_RECOVERING
                          ? !json_is_true(json_object_get(outcome, "asked"))
                          : kernel->phase == PHASE_STARTING || kernel->phase == PHASE_RUNNING;

    if (outcome && is_unasked) {
        death_read(&death, outcome, kernel->phase == PHASE_STARTING);
        limiter_explain(sandbox_limiter(kernel->set->sandbox), outcome,
                        kernel->phase == PHASE_STARTING && kernel->has_run, &death);
        record_death(kernel, &death);
    }
    return outcome != NULL;
}

struct addressee {
    struct kernel *kernel;
    uint64_t client;
};

static void tell_client(struct message *message, void *context)
{
    const struct addressee *addressee = context;

    observers_tell_message(&addressee->kernel->observers, message, addressee->client);
}

static void abandon(enum channel channel, struct bytes header, uint64_t client, void *context)
{
    struct kernel *kernel = context;

    if (is_internal_request(header))
        return; /* its asker learns of the exit as an observer */

    /* One cell shows the cause; those queued behind it were never run. */
    bool is_code = json_raw_says(json_raw_member(header, "msg_type"), "execute_request");
    bool shows_cause = kernel->is_dying && (kernel->death_untold || !is_code);

    if (shows_cause && is_code)
        kernel_note_death_untold(kernel, false);
    kernel->is_abandoning = true;
    compose_failure(&kernel->author, channel, header, shows_cause ? "KernelDied" : NULL,
                    kernel->death.text, tell_client, &(struct addressee){kernel, client});
    kernel->is_abandoning = false;
}

static bool take_abandoned(struct kernel *kernel, const struct frame *event, struct error *err)
{
    struct bytes header = blob_bytes(event->body);

    if (event->header.argument >= CHANNEL_IOPUB || header.len > MESSAGE_MAX_HEADER_BYTES ||
        !json_check_object(header))
        return error_set(err, ERROR_INVALID, "an abandoned request is malformed");
    inflight_remove(&kernel->inflight, header);
    abandon((enum channel)event->header.argument, header, event->header.client, kernel);
    return true;
}

static bool take_message(struct kernel *kernel, const struct frame *event, struct error *err)
{
    AUTO_MESSAGE struct message *message = message_unpack(event->body, err);

    if (!message)
        return false;
    if (message_is(message, "execute_reply")) {
        inflight_remove(&kernel->inflight, message->parts[PART_PARENT]);
        forget_cell(kernel);
    } else if (message_is(message, "execute_input")) {
        kernel->lead_in_ends_ms = clock_now_ms() + KERNEL_LEAD_IN_MS;
    }
    if (!kernel->has_run && !kernel->info && message_is(message, "kernel_info_reply"))
        kernel->info = message_retain(message);
    if (internal_requests_take(&kernel->internal_requests, message, &kernel->observers))
        return true;
    if (message_is(message, "status") ||
        (!kernel->author.session[0] && message_is(message, "kernel_info_reply")))
        author_follow(&kernel->author, message);
    if (activity_counts(message->parts[PART_PARENT])) {
        activity_follow(&kernel->activity, message);
        touch(kernel);
    }
    observers_tell_message(&kernel->observers, message, event->header.client);

    /* A kernel that died between cells is explained under the next one. */
    if (kernel->death_untold && kernel->phase == PHASE_RUNNING &&
        message_is(message, "execute_input") && !kernel->is_dying) {
        kernel_note_death_untold(kernel, false);
        kernel_publish(kernel,
                       compose_notice(&kernel->author, message->parts[PART_PARENT],
                                      "The kernel was restarted, and its variables are gone: %s.",
                                      kernel->death.text));
    }
    return true;
}

static bool take_reported_cell(struct kernel *kernel, const struct frame *event, struct error *err)
{
    struct bytes header = blob_bytes(event->body);

    if (header.len > MESSAGE_MAX_HEADER_BYTES || !json_check_object(header))
        return error_set(err, ERROR_INVALID, "a reported request is malformed");
    if (event->header.argument == 0)
        inflight_add_header(&kernel->inflight, CHANNEL_SHELL, header, event->header.client);
    return true;
}

bool kernel_take_event(struct kernel *kernel, const struct frame *event, struct error *err)
{
    bool is_recovering = kernel->phase == PHASE_RECOVERING;

    switch (event->header.type) {
    case EVENT_MESSAGE:
        return take_message(kernel, event, err);
    case EVENT_KERNEL_EXITED:
        return take_exit(kernel, event, err);
    case EVENT_REQUEST_ABANDONED:
        return take_abandoned(kernel, event, err);
    case EVENT_KERNEL_READY:
        kernel->is_dying &= !is_recovering;
        take_ready(kernel, event);
        return true;
    case EVENT_KERNEL_ENDED:
        if (kernel->phase == PHASE_STOPPING ||
            (kernel->is_dying && !is_recovering && kernel->phase < PHASE_STOPPING))
            carry_on(kernel);
        return true;
    case EVENT_HEARTBEAT:
        kernel->silent = event->header.argument == 0;
        return true;
    case EVENT_REPORT_KERNEL:
        kernel->reported = (enum control_kernel_state)event->header.argument;
        return true;
    case EVENT_REPORT_CELL:
        return !is_recovering || take_reported_cell(kernel, event, err);
    default:
        return true;
    }
}

void kernel_lose_sandbox(struct kernel *kernel, const struct death *cause)
{
    if (kernel->phase > PHASE_STOPPING)
        return;
    if (kernel->phase != PHASE_STOPPING)
        record_death(kernel, cause);
    inflight_clear(&kernel->inflight, abandon, kernel);
    carry_on(kernel);
}

bool kernel_send(struct kernel *kernel, struct message *message, uint64_t client, double timeout_s,
                 const char *actor, struct error *err)
{
    int64_t limit = kernel->set->part->limits->message_bytes;

    if (message->channel == CHANNEL_IOPUB)
        return error_set(err, ERROR_INVALID, "only a kernel sends on the iopub channel");
    if (message_size(message) > (size_t)limit) {
        return error_set(err, ERROR_TOO_LARGE,
                         "a message of %zu bytes is over the limit of %zu (message_bytes)",
                         message_size(message), (size_t)limit);
    }
    if (kernel->goal == GOAL_DIE)
        return error_set(err, ERROR_CONFLICT, "the kernel is dead: %s", kernel->death.text);
    if (kernel->goal == GOAL_LEAVE)
        return error_set(err, ERROR_CONFLICT, "the kernel is shutting down");

    struct sandbox *sandbox = kernel->set->sandbox;
    if (!sandbox_start(sandbox, err))
        return false;
    if (!shim_has_room(sandbox_shim(sandbox)))
        return error_set(err, ERROR_UNAVAILABLE,
                         "too many messages are on their way to the kernel");

    double timeout_ms = timeout_s > 0 ? fmax(ceil(timeout_s * 1000), KERNEL_LEAD_IN_MS) : 0;
    struct frame_header header = {.type = REQUEST_MESSAGE,
                                  .target = kernel->number,
                                  .argument = (uint32_t)timeout_ms,
                                  .client = client};
    shim_send(sandbox_shim(sandbox), (struct frame){header, message->packed}, NULL);
    inflight_add(&kernel->inflight, message, client);
    if (actor)
        audit_message(audit_on(kernel->set->part->record, actor), kernel->id, message);
    if (activity_counts(message->parts[PART_HEADER])) {
        kernel->has_state |= actor != NULL;
        touch(kernel);
    }
    if (message_is(message, "execute_request") && kernel->phase == PHASE_RUNNING) {
        kernel->crashes = 0;
        kernel->lead_in_ends_ms = clock_now_ms() + KERNEL_LEAD_IN_MS;
    }
    return true;
}

void kernel_audit(const struct kernel *kernel, const char *actor, const char *event)
{
    audit_record(audit_on(kernel->set->part->record, actor), event,
                 json_pack("{ss ss}", "kernel", kernel->id, "name", kernel->spec->name));
}

void kernel_interrupt(struct kernel *kernel)
{
    kernel->interrupts++;
    if (kernel->phase == PHASE_RUNNING)
        shim_send_json(sandbox_shim(kernel->set->sandbox), REQUEST_INTERRUPT_KERNEL, kernel->number,
                       NULL);
}

static void on_late_interrupt(void *context)
{
    kernel_interrupt(context);
}

void kernel_interrupt_after_lead_in(struct kernel *kernel)
{
    int64_t left_ms = kernel->lead_in_ends_ms - clock_now_ms();

    if (left_ms <= 0)
        kernel_interrupt(kernel);
    else if (!timer_is_running(kernel->late_interrupt))
        timer_start(kernel->late_interrupt, left_ms);
}

static void restart(struct kernel *kernel, bool kill)
{
    if (kernel->goal == GOAL_LEAVE)
        return;
    kernel->crashes = 0;
    kernel_note_death_untold(kernel, false);
    kernel->goal = GOAL_RUN;
    touch(kernel);
    if (kernel->phase == PHASE_DEAD)
        pursue_goal(kernel);
    else if (kernel->phase == PHASE_STARTING || kernel->phase == PHASE_RUNNING)
        end_process(kernel, GOAL_RUN, kill);
}

void kernel_restart(struct kernel *kernel)
{
    restart(kernel, false);
}

void kernel_replace(struct kernel *kernel)
{
    restart(kernel, true);
}

void kernel_stop(struct kernel *kernel)
{
    if (kernel->goal != GOAL_LEAVE)
        stop(kernel, GOAL_LEAVE);
}

void kernel_discard(struct kernel *kernel)
{
    if (kernel->goal != GOAL_LEAVE)
        end_process(kernel, GOAL_LEAVE, true);
}

void kernel_claim_spare(struct kernel *kernel, struct launch *launch)
{
    /* Its own may be in the middle of being mounted. */
    json_decref(kernel->launch.request);
    kernel->launch.request = TAKE(launch->request);
    string_list_clear(&kernel->launch.own_env);
    string_list_extend(&kernel->launch.own_env, &launch->own_env);
    touch(kernel);
    if (kernel->phase != PHASE_RUNNING)
        return;
    kernel->starter.source = "pool";
    kernel->has_run = false;
    kernel->phase = PHASE_STARTING;
    kernel->is_claimed = true;
    timer_start(kernel->timer, 0);
}

struct kernel *kernel_recover(struct kernel_set *set, const char *id, uint32_t number,
                              struct kernelspec *spec, struct launch *launch)
{
    static const struct starter_handlers handlers = {on_admitted, on_started};
    struct kernel *kernel = alloc_zeroed(sizeof(*kernel));

    kernel->set = set;
    kernel->id = alloc_string(id);
    kernel->number = number;
    kernel->spec = spec;
    kernel->launch = *launch;
    *launch = (struct launch){0};
    observers_init(&kernel->observers);
    internal_requests_init(&kernel->internal_requests);
    inflight_init(&kernel->inflight);
    starter_init(&kernel->starter, set->part, set->sandbox, set->startup->queue, number,
                 &kernel->launch, &handlers, kernel);
    kernel->timer = timer_new(set->part->loop, on_timer, kernel);
    kernel->late_interrupt = timer_new(set->part->loop, on_late_interrupt, kernel);
    kernel->has_run = kernel->has_state = true;
    touch(kernel);
    return kernel;
}

struct kernel *kernel_new(struct kernel_set *set, const char *id, uint32_t number,
                          struct kernelspec *spec, struct launch *launch)
{
    struct kernel *kernel = kernel_recover(set, id, number, spec, launch);

    kernel->has_run = kernel->has_state = false;
    enter_phase(kernel, PHASE_PREPARING);
    return kernel;
}

void kernel_settle(struct kernel *kernel)
{
    if (kernel->phase != PHASE_RECOVERING)
        return;
    if (kernel->reported == CONTROL_KERNEL_IDLE || kernel->reported == CONTROL_KERNEL_BUSY) {
        activity_assume(&kernel->activity, kernel->reported == CONTROL_KERNEL_BUSY);
        enter_phase(kernel, PHASE_RUNNING);
    } else if (kernel->reported == CONTROL_KERNEL_STOPPING) {
        enter_phase(kernel, PHASE_STOPPING);
    } else if (kernel->reported == CONTROL_KERNEL_STARTING) {
        kernel->is_dying = false;
        enter_phase(kernel, PHASE_STARTING);
    } else {
        pursue_goal(kernel);
    }
}
