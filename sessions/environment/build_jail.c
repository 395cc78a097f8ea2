/* Runs a build's programs in a session of their own, and reads what they print. */

#include <stdlib.h>
#include <sys/param.h>

#include "protocol/base/alloc.h"
#include "protocol/base/json_field.h"
#include "protocol/base/utf8.h"
#include "sessions/environment/job.h"

#define MAX_OUTPUT_BYTES MIB

enum {
    MAX_REASON_BYTES = 900, /* an error has room for that, and for what was being done */
    MAX_LINES_AT_ONCE = 50, /* of progress; the rest of a flood is passed over */
};

static struct profile *make_profile(const struct build *build, const struct build_jail *jail,
                                    struct error *err)
{
    const struct profile *base = build->profile;
    AUTO_JSON json_t *json =
        json_pack("{s{sb sb s{so* so}}}", "build", "warm", false, "fork", false, "network", "allow",
                  jail->hosts ? string_list_to_json(jail->hosts) : NULL, "allow_private",
                  egress_ranges_to_json(&base->network.allow_private));
    CLEANUP(profiles_clear) struct profiles profiles = {0};
    struct profile *profile =
        profiles_read(&profiles, json, "/", err) ? profiles_find(&profiles, "build", err) : NULL;

    if (!profile)
        return NULL;
    profile->limits = profile->ceilings = base->build_limits;
    profile->network.nameservers = base->network.nameservers;
    profile->network.upstream = json_incref(base->network.upstream);
    alloc_replace(&profile->network.ca_file, base->network.ca_file);
    profile->secrets.wish = json_incref(jail->secrets);
    profile->root = alloc_string(jail->root);
    profile->guest = guest_plan_copy(&base->guest);
    profile->drops_setuid = jail->drops_setuid;
    if (jail->mounts)
        jail_mounts_extend(&profile->mounts, jail->mounts);
    if (jail->second_home)
        jail_mounts_add(&profile->mounts, JAIL_MOUNT_WORKSPACE, build->directory,
                        jail->second_home);
    return profile_retain(profile);
}

bool build_open_jail(struct build *build, const struct build_jail *jail, struct error *err)
{
    struct build_job *job = (struct build_job *)build;
    const struct environments_plan *plan = job->plan;
    AUTO_FREE char *label = alloc_format("%s for %s", job->provider->name, job->owner);
    struct profile *profile = make_profile(build, jail, err);

    if (profile && secrets_check_profile(plan->secrets, profile, err))
        job->builder = plan->handlers->open_builder(profile, basename(build->directory), label,
                                                    plan->context, err);
    profile_release(profile);
    return job->builder != NULL;
}

static void end_line(struct build_job *job, bool is_told)
{
    struct build_program *program = &job->program;
    const char *line = buffer_bytes(&program->line).data;

    if (line[strspn(line, " \t")]) {
        if (is_told)
            build_progress(&job->build, line);
        buffer_format(&program->tail, "%s%s", program->tail.len > 0 ? "\n" : "", line);
        if (program->tail.len > MAX_REASON_BYTES)
            buffer_drop(&program->tail, program->tail.len - MAX_REASON_BYTES);
    }
    buffer_clear(&program->line);
}

static void take_errors(struct build_job *job, struct bytes text, size_t *lines)
{
    struct buffer *line = &job->program.line;

    for (size_t i = 0; i < text.len; i++) {
        if (text.data[i] == '\n' || text.data[i] == '\r')
            end_line(job, ++*lines <= MAX_LINES_AT_ONCE);
        else if (line->len < MAX_REASON_BYTES && text.data[i])
            buffer_append(line, (struct bytes){&text.data[i], 1});
    }
}

static void read_news(struct build_job *job, const struct command *command)
{
    struct build_program *program = &job->program;
    struct piece piece = {0};
    size_t lines = 0;

    while (transcript_read(command_transcript(command), &program->cursor, READ_BYTES, &piece)) {
        if (piece.stream == COMMAND_STDERR)
            take_errors(job, buffer_bytes(&piece.bytes), &lines);
        else if (program->output.len <= MAX_OUTPUT_BYTES)
            buffer_append(&program->output, buffer_bytes(&piece.bytes));
    }
    buffer_clear(&piece.bytes);
}

static void explain(const struct build_program *program, const struct command_state *state,
                    struct error *err)
{
    struct bytes said = buffer_bytes(program->output.len > 0 ? &program->output : &program->tail);
    AUTO_FREE char *reason = alloc_substring(said.data, MIN(said.len, MAX_REASON_BYTES));

    utf8_mask_invalid(reason);
    if (state->status == COMMAND_TIMEOUT)
        error_set(err, ERROR_FAILED, "the build took over %g s (timeout_s in build_limits)",
                  state->timeout_s);
    else if (state->error && (state->signal || state->exit_code))
        error_set(err, ERROR_INVALID, "the build passed one of build_limits: %s", state->error);
    else if (state->error)
        error_set(err, ERROR_FAILED, "the build was ended: %s", state->error);
    else if (state->status != COMMAND_EXITED)
        error_set(err, ERROR_FAILED, "the build was killed, perhaps by one of build_limits: %s",
                  reason);
    else if (state->exit_code == 0)
        error_set(err, ERROR_TOO_LARGE, "the build's report is over %zu bytes", MAX_OUTPUT_BYTES);
    else
        error_set(err, state->exit_code == BUILD_EXIT_TRY_LATER ? ERROR_UNAVAILABLE : ERROR_INVALID,
                  "%s", reason[0] ? reason : "the build failed, and did not say why");
}

static void on_change(void *context)
{
    struct build_job *job = context;
    struct build_program *program = &job->program;
    const struct command *command = program->watcher.command;
    const struct command_state *state = command_state(command);
    struct error err;

    read_news(job, command);
    if (command_is_running(command))
        return;
    end_line(job, true);
    command_unwatch(&program->watcher);
    if (state->status != COMMAND_EXITED || state->exit_code != 0 ||
        program->output.len > MAX_OUTPUT_BYTES) {
        explain(program, state, &err);
        build_fail(&job->build, &err);
    } else if (job->state == JOB_RUNNING) {
        AUTO_BUFFER struct buffer output = program->output;

        program->output = (struct buffer){0};
        buffer_clear(&program->tail);
        program->done(&job->build, buffer_bytes(&output));
    }
}

static void on_gone(const struct command *command, void *context)
{
    struct error err;

    error_set(&err, ERROR_UNAVAILABLE, "the build was ended: %s",
              command_state(command)->error ?: "its session has gone");
    build_fail(context, &err);
}

void build_run(struct build *build, const struct string_list *argv, const struct string_list *env,
               void (*done)(struct build *build, struct bytes output))
{
    struct build_job *job = (struct build_job *)build;
    struct command_table *table = job->plan->handlers->commands_of(job->builder);
    struct command_request request = {.actor = job->owner, .argv = argv, .env = env};
    struct error err;

    error_set(&err, ERROR_UNAVAILABLE, "the build's session was ended");

    struct command *command = table ? command_start(table, &request, &err) : NULL;
    if (!command) {
        build_fail(build, &err);
        return;
    }
    job->program.watcher = (struct command_watcher){on_change, on_gone, .context = job};
    job->program.cursor = (struct transcript_cursor){0};
    job->program.done = done;
    command_watch(command, &job->program.watcher);
}
