#include "gateway/server/checkup/checkup.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/param.h>

#include "gateway/server/checkup/advice.h"
#include "gateway/server/checkup/gpus.h"
#include "gateway/server/checkup/guest.h"
#include "gateway/server/checkup/report.h"
#include "protocol/base/alloc.h"
#include "protocol/base/json_field.h"
#include "sessions/kernelspec/public.h"

/* The probe needs no Python, and its jail still stands when it has ended. */
#define PROBE_END "exit 42"

enum {
    PROBE_STATUS = 42
};

struct checkup {
    struct checkup_plan plan;
    struct uuid session_id;
    struct follower *follower;
    struct inspecting *inspecting;
    json_t *report;
    struct buffer output; /* the probe's */
};

static struct session *session_of(const struct checkup *checkup)
{
    return ops_running(checkup->plan.runtime->manager, checkup->session_id.text);
}

void checkup_cancel(struct checkup *checkup)
{
    if (!checkup)
        return;

    struct session *session =
        manager_find_session(checkup->plan.runtime->manager, checkup->session_id.text);
    follower_free(checkup->follower);
    inspection_cancel(checkup->inspecting);
    if (session)
        session_abandon(session, "the health check is over");
    json_decref(checkup->report);
    buffer_clear(&checkup->output);
    free(checkup);
}

static void finish(struct checkup *checkup, const struct error *err)
{
    struct checkup_plan plan = checkup->plan;
    AUTO_JSON json_t *report = TAKE(checkup->report);

    checkup_cancel(checkup);
    plan.done(err ? NULL : report, err, plan.context);
}

static void finish_cut_short(struct checkup *checkup)
{
    struct error err;

    error_set(&err, ERROR_UNAVAILABLE, "the health check's session was stopped");
    finish(checkup, &err);
}

static void on_inspected(const struct inspection *inspection, const struct error *err,
                         void *context)
{
    struct checkup *checkup = context;
    const struct session *session = session_of(checkup);

    checkup->inspecting = NULL;
    if (!session) {
        finish_cut_short(checkup);
        return;
    }
    if (!err) {
        for (size_t i = 0; i < inspection->isolation_count; i++)
            report_add(checkup->report, &inspection->isolation[i], true);
        for (size_t i = 0; i < RESOURCE_COUNT; i++)
            report_add(checkup->report, &inspection->limits[i], false);
        gpus_report(checkup->report, &session_profile(session)->gpus,
                    sandbox_jail(session_sandbox(session)), buffer_bytes(&checkup->output).data);
        guest_report(checkup->report, &session_profile(session)->guest,
                     buffer_bytes(&checkup->output).data);
        advice_on_limits(checkup->report, &checkup->plan, inspection);
    }
    finish(checkup, err);
}

static void on_piece(struct piece *piece, const struct transcript_cursor *cursor, void *context)
{
    struct checkup *checkup = context;

    if (checkup->output.len < 64 * KIB)
        buffer_append(&checkup->output, buffer_bytes(&piece->bytes));
}

static void on_probe_ended(const struct follower_end *end, void *context)
{
    struct checkup *checkup = context;
    const struct command_state *state = command_state(end->command);
    const struct session *session = session_of(checkup);
    bool has_run = state->status == COMMAND_EXITED && state->exit_code == PROBE_STATUS;

    follower_free(TAKE(checkup->follower));
    if (!session) {
        finish_cut_short(checkup);
        return;
    }
    report_add(checkup->report,
               has_run ? &(struct finding){"jail", true, "a program ran in it"}
                       : &(struct finding){"jail", false, "no kernel can run here"},
               true);
    if (has_run) {
        checkup->inspecting =
            inspection_start(sandbox_limiter(session_sandbox(session)), on_inspected, checkup);
        return;
    }

    AUTO_FREE char *ending =
        alloc_format("its shell's status is \"%s\". %.512s", command_status_name(state->status),
                     buffer_bytes(&checkup->output).data);
    advice_on_failure(checkup->report, state->error ?: ending);
    finish(checkup, NULL);
}

/* On the host's system, since an image need not have a shell. */
static struct session *create_session(const struct checkup_plan *plan, struct error *err)
{
    AUTO_JSON json_t *metadata = json_pack("{ss}", "name", "Health check");
    struct session_request request = {.profile = profile_derive(plan->profile),
                                      .owner = plan->owner,
                                      .metadata = metadata,
                                      .is_provisional = true};

    free(TAKE(request.profile->root));

    struct session *session = ops_create_for_commands(plan->runtime->manager, &request, err);
    profile_release(request.profile);
    return session;
}

static struct command *start_probe(const struct checkup_plan *plan, struct session *session,
                                   struct error *err)
{
    AUTO_FREE char *checks = gpus_script(&plan->profile->gpus);
    AUTO_FREE char *script =
        alloc_format("%s%s" PROBE_END, guest_script(&plan->profile->guest), checks);
    AUTO_STRINGS struct string_list argv = {0};
    struct command_request request = {
        .actor = owner_name(plan->owner),
        .argv = &argv,
        .timeout_s =
            MIN(plan->runtime->config->manager.start_timeout_s, plan->profile->ceilings.timeout_s)};

    string_list_add(&argv, "/bin/sh");
    string_list_add(&argv, "-c");
    string_list_add(&argv, script);
    return command_start(session_commands(session), &request, err);
}

static void report_image(json_t *report, const struct checkup_plan *plan)
{
    struct finding finding = {.name = "image", .is_on = true};

    if (!plan->with_image)
        return;
    snprintf(finding.detail, sizeof(finding.detail), "%.200s is unpacked, and has %s",
             plan->profile->images.own,
             catalog_is_bare(plan->with_image) ? "no kernel" : "a kernel");
    report_add(report, &finding, true);
}

struct checkup *checkup_start(const struct checkup_plan *plan, struct error *err)
{
    static const struct follower_handlers handlers = {on_probe_ended, .on_piece = on_piece};
    json_t *report = report_new(plan->profile->name);

    report_image(report, plan);

    struct session *session = create_session(plan, err);
    struct command *probe = session ? start_probe(plan, session, err) : NULL;
    struct checkup *checkup = alloc_zeroed(sizeof(*checkup));

    *checkup = (struct checkup){.plan = *plan, .report = report};
    if (session)
        checkup->session_id = session_record(session)->id;
    if (!probe) {
        checkup_cancel(checkup);
        return NULL;
    }
    checkup->follower = follow_command(plan->runtime->loop, probe, (struct transcript_cursor){0},
                                       &handlers, checkup);
    return checkup;
}
