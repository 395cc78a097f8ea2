#include <stdio.h>
#include <stdlib.h>

#include "gateway/cli/cli.h"
#include "gateway/cli/commands.h"
#include "gateway/server/checkup/checkup.h"
#include "protocol/base/json_field.h"

struct visit {
    struct runtime runtime;
    const char *config_file;
    bool is_tried[ISOLATION_COUNT];
    bool has_failed;
    int status;
};

static bool start(struct visit *visit, struct profile *profile, struct error *err);

static const char *text_of(const json_t *object, const char *key)
{
    return json_string_value(json_object_get(object, key));
}

static void print_report(const json_t *report)
{
    size_t index;
    json_t *each;

    json_array_foreach (json_object_get(report, "findings"), index, each) {
        printf("%-23s%-5s%s\n", text_of(each, "name"),
               json_is_true(json_object_get(each, "on")) ? "on" : "off", text_of(each, "detail"));
    }
    json_array_foreach (json_object_get(report, "advice"), index, each)
        printf("\n%s\n", json_string_value(each));
}

/* Tries the first profile of the next kind of isolation that the config uses. False if none is
 * left. */
static bool try_next_kind(struct visit *visit)
{
    const struct profiles *profiles = &visit->runtime.config->profiles;
    struct error err;

    for (size_t i = 0; i < profiles->count; i++) {
        struct profile *profile = profiles->items[i];

        if (visit->is_tried[profile->guest.kind])
            continue;
        printf("\nThe profile \"%s\", with \"isolation\": \"%s\":\n", profile->name,
               isolation_name(profile->guest.kind));
        fflush(stdout);
        if (start(visit, profile, &err))
            return true;
        cli_fail(&err);
        visit->has_failed = true;
    }
    return false;
}

static void on_done(json_t *report, const struct error *err, void *context)
{
    struct visit *visit = context;

    if (report) {
        print_report(report);
        visit->has_failed |= !json_is_true(json_object_get(report, "ok"));
        if (try_next_kind(visit))
            return;
        visit->status = visit->has_failed ? EXIT_FAILURE : EXIT_SUCCESS;
    } else if (!visit->runtime.stopping) {
        cli_fail(err);
    }
    runtime_stop(&visit->runtime);
}

static bool start(struct visit *visit, struct profile *profile, struct error *err)
{
    struct checkup_plan plan = {.runtime = &visit->runtime,
                                .config_file = visit->config_file,
                                .profile = profile,
                                .done = on_done,
                                .context = visit};
    struct session_request wanted = {.profile = plan.profile};

    if (!plan.profile)
        return false;
    visit->is_tried[profile->guest.kind] = true;
    if (plan.profile->images.own) {
        if (!runtime_provide(plan.runtime, &wanted, NULL, err))
            return false;
        plan.with_image = wanted.profile;
    }
    return checkup_start(&plan, err) != NULL;
}

int command_doctor(int argc, char **argv)
{
    struct visit visit = {0};
    const char *profile = NULL;
    const struct flag flags[] = {
        {"config", 0, "FILE", "Read settings from this JSON file", .value = &visit.config_file},
        {"profile", 0, "NAME", "The only profile to try (default, and one of each other isolation)",
         .value = &profile},
        {0},
    };
    const struct usage usage = {
        "doctor [OPTION]...",
        "Start a real jail, and print each protection as on or off, with the fix for this host.\n\n"
        "Run it as the user, and in the way, that you run 'cellblock serve'. It fails if a kernel\n"
        "cannot be jailed, or use the profile's GPUs; a limit that is only soft is no failure.",
        flags, NULL};
    struct error err;

    if (!cli_parse(&usage, argc, argv, &visit.status))
        return visit.status;

    /* The report says all that the log would. */
    AUTO_JSON json_t *quiet = json_pack("{ss}", "log_level", "error");
    struct config_sources sources = {.file = visit.config_file, .overrides = quiet};

    /* A profile that is named is the only one to be tried. */
    for (size_t kind = 0; kind < ISOLATION_COUNT; kind++)
        visit.is_tried[kind] = profile != NULL;
    visit.status = EXIT_FAILURE;
    if (runtime_open(&visit.runtime, &sources, RUNTIME_BRIEF_STATE, &err) &&
        start(&visit, profiles_find(&visit.runtime.config->profiles, profile ?: "default", &err),
              &err))
        runtime_run(&visit.runtime);
    else
        cli_fail(&err);
    runtime_close(&visit.runtime);
    return visit.status;
}
