#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "gateway/cli/cli.h"
#include "gateway/cli/commands.h"
#include "gateway/cli/doctor_gpus.h"
#include "gateway/server/runtime.h"
#include "host/diagnosis.h"
#include "host/layout.h"
#include "protocol/base/alloc.h"
#include "protocol/base/file.h"
#include "protocol/base/json_field.h"
#include "protocol/base/path.h"
#include "protocol/base/tree.h"
#include "sessions/kernelspec/public.h"
#include "sessions/sandbox/public.h"
#include "sessions/session/public.h"

/* A kernel that needs no Python. It shows that a program runs, and leaves its jail standing. */
#define PROBE_NAME "cellblock-doctor"
#define PROBE_DEATH "it exited with code 42"

struct visit {
    struct runtime runtime;
    const char *config_file;
    struct host_facts facts;
    char *jupyter_path;
    struct kernel *probe;
    struct observer observer;
    int status;
};

static void print_finding(const struct finding *finding)
{
    printf("%-23s%-5s%s\n", finding->name, finding->is_on ? "on" : "off", finding->detail);
}

static void print_systemd_run(const struct visit *visit)
{
    AUTO_FREE char *program = layout_program();
    AUTO_FREE char *quoted_program = cli_quote(program ? program : "cellblock");
    AUTO_FREE char *quoted_config = visit->config_file ? cli_quote(visit->config_file) : NULL;

    printf("    systemd-run %s--scope -p Delegate=yes %s serve%s%s\n",
           visit->facts.is_root ? "" : "--user ", quoted_program, quoted_config ? " --config " : "",
           quoted_config ? quoted_config : "");
}

static void advise_on_cgroups(const struct visit *visit, const struct inspection *inspection,
                              const char *obstacle)
{
    printf("\nFor hard memory and CPU limits, cellblock needs a cgroup of its own.\nHere: %s.\n",
           obstacle);
    if (visit->runtime.config->manager.limiter.without_cgroups) {
        puts("Remove \"cgroups\": false from the config.");
        return;
    }
    if (inspection->host_has_cgroup_v1 && !visit->facts.is_root)
        puts("This host has cgroup v1, which systemd does not delegate. Run cellblock as root, or\n"
             "first boot with systemd.unified_cgroup_hierarchy=1.");
    puts("Under systemd, start it with:");
    print_systemd_run(visit);
    if (!visit->facts.is_root)
        puts("If a controller is still missing, put \"Delegate=cpu memory pids\" under [Service] "
             "in\n"
             "`sudo systemctl edit user@.service`, and log in again.");
    puts("In a container, run it as the only process and as root, with these flags:\n"
         "    Docker 28 or later: --cgroupns=private --security-opt writable-cgroups=true\n"
         "    Podman:             --cgroupns=private --security-opt unmask=ALL");
}

static void advise_on_limits(const struct visit *visit, const struct inspection *inspection)
{
    for (enum resource i = 0; i < RESOURCE_DISK; i++) {
        if (!inspection->limits[i].is_on && inspection->obstacles[i]) {
            advise_on_cgroups(visit, inspection, inspection->obstacles[i]);
            break;
        }
    }
    if (inspection->obstacles[RESOURCE_DISK])
        printf("\nFor a hard disk limit, cellblock needs project quotas.\nHere: %s.\n"
               "Run it as root, with --state-dir on XFS or on ext4 (mkfs.ext4 -O quota,project),\n"
               "mounted with -o prjquota.\n",
               inspection->obstacles[RESOURCE_DISK]);
}

static void advise_on_apparmor(void)
{
    AUTO_FREE char *shim = layout_helper("cellblock-shim");
    AUTO_FREE char *helpers = path_parent(shim);
    AUTO_FREE char *edit = alloc_format("s|^@{helpers} = .*|@{helpers} = \"%s\"|", helpers);
    AUTO_FREE char *quoted = cli_quote(edit);
    AUTO_FREE char *installed = path_resolve(helpers, "../../share/cellblock/apparmor/cellblock");
    AUTO_FREE char *quoted_installed = cli_quote(installed);

    if (access(installed, R_OK) == 0) {
        printf("\nTo install the AppArmor profile, run:\n"
               "    sudo cp %s /etc/apparmor.d/cellblock\n"
               "    sudo apparmor_parser -r /etc/apparmor.d/cellblock\n",
               quoted_installed);
        return;
    }
    printf("\nTo install the AppArmor profile, run this in cellblock's source directory:\n"
           "    sed %s packaging/apparmor/cellblock |\n"
           "        sudo tee /etc/apparmor.d/cellblock\n"
           "    sudo apparmor_parser -r /etc/apparmor.d/cellblock\n",
           quoted);
}

static int report_failure(const struct visit *visit, const char *why)
{
    print_finding(&(struct finding){"jail", false, "no kernel can run here"});
    printf("\nA kernel could not be jailed: %s\n", why);
    if (visit->facts.apparmor_restricts && !visit->facts.in_container)
        advise_on_apparmor();
    return EXIT_FAILURE;
}

static int report(const struct visit *visit)
{
    const struct death *death = kernel_death(visit->probe);
    const struct session *session = kernel_session(visit->probe);
    struct inspection inspection = {0};
    struct error err;
    bool is_isolated = true;

    if (!bytes_starts_with(bytes_of(death->text), PROBE_DEATH))
        return report_failure(visit, death->text);
    print_finding(&(struct finding){"jail", true, "a program ran in it"});
    if (!inspection_make(&inspection, sandbox_limiter(session_sandbox(session)), &err))
        return cli_fail(&err);
    for (size_t i = 0; i < inspection.isolation_count; i++) {
        print_finding(&inspection.isolation[i]);
        is_isolated &= inspection.isolation[i].is_on;
    }
    for (size_t i = 0; i < RESOURCE_COUNT; i++)
        print_finding(&inspection.limits[i]);

    bool has_gpus =
        doctor_gpus_report(&session_profile(session)->gpus, sandbox_jail(session_sandbox(session)),
                           death->text, print_finding);
    advise_on_limits(visit, &inspection);
    return is_isolated && has_gpus ? EXIT_SUCCESS : EXIT_FAILURE;
}

static void on_change(enum kernel_change change, void *context)
{
    struct visit *visit = context;

    if (change == KERNEL_DEAD && !visit->runtime.stopping) {
        visit->status = report(visit);
        runtime_stop(&visit->runtime);
    }
}

/* Not in the state directory, because a jail holds its kernelspec. */
static bool install_probe(struct visit *visit, const struct profile *profile, struct error *err)
{
    const char *temporary = getenv("TMPDIR");
    AUTO_FREE char *top = alloc_format("%s/" PROBE_NAME "-XXXXXX", temporary ? temporary : "/tmp");

    if (!mkdtemp(top) || setenv("JUPYTER_PATH", top, 1) < 0)
        return error_errno(err, "create %s", top);
    visit->jupyter_path = TAKE(top);

    AUTO_FREE char *directory = alloc_format("%s/kernels/" PROBE_NAME, visit->jupyter_path);
    AUTO_FREE char *file = alloc_format("%s/kernel.json", directory);
    AUTO_FREE char *checks = doctor_gpus_script(&profile->gpus);
    AUTO_JSON json_t *spec = json_pack("{s[s s s+] ss}", "argv", "/bin/sh", "-c", checks, "exit 42",
                                       "display_name", "Probe");
    AUTO_FREE char *text = json_to_text(spec);
    return file_make_directories(directory, 0755, err) &&
           file_replace(file, bytes_of(text), 0644, err);
}

static bool pull_image(struct runtime *runtime, struct profile *profile, struct error *err)
{
    struct session_request wanted = {.profile = profile};
    struct finding finding = {.name = "image", .is_on = true};

    if (!profile->images.own)
        return true;
    if (!runtime_provide(runtime, &wanted, NULL, err))
        return false;
    snprintf(finding.detail, sizeof(finding.detail), "%.200s is unpacked, and has %s",
             profile->images.own, catalog_is_bare(wanted.profile) ? "no kernel" : "a kernel");
    print_finding(&finding);
    return true;
}

static bool start_probe(struct visit *visit, const char *profile, struct error *err)
{
    struct runtime *runtime = &visit->runtime;
    struct session_request wanted = {.profile =
                                         profiles_find(&runtime->config->profiles, profile, err)};

    if (!wanted.profile || !pull_image(runtime, wanted.profile, err) ||
        !install_probe(visit, wanted.profile, err))
        return false;

    /* The probe's kernelspec is in no image, so it runs on the host's system. */
    wanted.profile = profile_derive(wanted.profile);
    free(TAKE(wanted.profile->root));

    struct session *session = ops_create(runtime->manager, &wanted,
                                         &(struct kernel_request){.spec_name = PROBE_NAME}, err);
    profile_release(wanted.profile);
    if (!session)
        return false;
    visit->probe = session_kernel_at(session, 0);
    visit->observer = (struct observer){.on_change = on_change, .context = visit};
    kernel_observe(visit->probe, &visit->observer);
    return true;
}

int command_doctor(int argc, char **argv)
{
    struct visit visit = {.facts = host_facts_read(), .status = EXIT_FAILURE};
    const char *profile = "default";
    const struct flag flags[] = {
        {"config", 0, "FILE", "Read settings from this JSON file", .value = &visit.config_file},
        {"profile", 0, "NAME", "The limits and mounts to try (default)", .value = &profile},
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

    visit.status = EXIT_FAILURE;
    if (runtime_open(&visit.runtime, &sources, RUNTIME_BRIEF_STATE, &err) &&
        start_probe(&visit, profile, &err))
        runtime_run(&visit.runtime);
    else
        cli_fail(&err);
    runtime_close(&visit.runtime);
    if (visit.jupyter_path)
        tree_remove(AT_FDCWD, visit.jupyter_path, &err);
    free(visit.jupyter_path);
    return visit.status;
}
