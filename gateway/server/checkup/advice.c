#include "gateway/server/checkup/advice.h"

#include <unistd.h>

#include "gateway/server/checkup/report.h"
#include "host/diagnosis.h"
#include "host/layout.h"
#include "protocol/base/alloc.h"
#include "protocol/base/buffer.h"
#include "protocol/base/path.h"
#include "protocol/base/shell_word.h"

static void describe_delegation(const char *config_file, bool host_has_cgroup_v1,
                                struct buffer *text)
{
    bool is_root = geteuid() == 0;
    AUTO_FREE char *program = layout_program();
    AUTO_FREE char *quoted_program = shell_word(program ? program : "cellblock");
    AUTO_FREE char *quoted_config = config_file ? shell_word(config_file) : NULL;

    if (host_has_cgroup_v1 && !is_root)
        buffer_add(text,
                   "This host has cgroup v1, which systemd does not delegate. Run cellblock as "
                   "root, or\nfirst boot with systemd.unified_cgroup_hierarchy=1.\n");
    buffer_format(text,
                  "Under systemd, start it with:\n"
                  "    systemd-run %s--scope -p Delegate=yes %s serve%s%s\n",
                  is_root ? "" : "--user ", quoted_program, quoted_config ? " --config " : "",
                  quoted_config ?: "");
    if (!is_root)
        buffer_add(text, "If a controller is still missing, put \"Delegate=cpu memory pids\" under "
                         "[Service] in\n`sudo systemctl edit user@.service`, and log in again.\n");
    buffer_add(text,
               "In a container, run it as the only process and as root, with these flags:\n"
               "    Either:             --user 0 --cap-add SYS_ADMIN --cap-add SYS_PTRACE\n"
               "    Docker 28 or later: --cgroupns=private --security-opt writable-cgroups=true\n"
               "    Podman:             --cgroupns=private --security-opt unmask=ALL");
}

static void advise_on_cgroups(json_t *report, const struct checkup_plan *plan,
                              const struct inspection *inspection, const char *obstacle)
{
    AUTO_BUFFER struct buffer fix = {0};

    if (plan->runtime->config->manager.limiter.without_cgroups)
        buffer_add(&fix, "Remove \"cgroups\": false from the config.");
    else
        describe_delegation(plan->config_file, inspection->host_has_cgroup_v1, &fix);
    report_advise(
        report,
        "For hard memory and CPU limits, cellblock needs a cgroup of its own.\nHere: %s.\n%s",
        obstacle, fix.data);
}

void advice_on_limits(json_t *report, const struct checkup_plan *plan,
                      const struct inspection *inspection)
{
    for (enum resource i = 0; i < RESOURCE_DISK; i++) {
        if (!inspection->limits[i].is_on && inspection->obstacles[i]) {
            advise_on_cgroups(report, plan, inspection, inspection->obstacles[i]);
            break;
        }
    }
    if (inspection->obstacles[RESOURCE_DISK])
        report_advise(
            report,
            "For a hard disk limit, cellblock needs project quotas.\nHere: %s.\n"
            "Run it as root, with --state-dir on XFS or on ext4 (mkfs.ext4 -O quota,project),\n"
            "mounted with -o prjquota.",
            inspection->obstacles[RESOURCE_DISK]);
}

static void advise_on_apparmor(json_t *report)
{
    AUTO_FREE char *shim = layout_helper("cellblock-shim");
    AUTO_FREE char *helpers = path_parent(shim);
    AUTO_FREE char *edit = alloc_format("s|^@{helpers} = .*|@{helpers} = \"%s\"|", helpers);
    AUTO_FREE char *quoted = shell_word(edit);
    AUTO_FREE char *installed = path_resolve(helpers, "../../share/cellblock/apparmor/cellblock");
    AUTO_FREE char *quoted_installed = shell_word(installed);

    if (access(installed, R_OK) == 0) {
        report_advise(report,
                      "To install the AppArmor profile, run:\n"
                      "    sudo cp %s /etc/apparmor.d/cellblock\n"
                      "    sudo apparmor_parser -r /etc/apparmor.d/cellblock",
                      quoted_installed);
        return;
    }
    report_advise(report,
                  "To install the AppArmor profile, run this in cellblock's source directory:\n"
                  "    sed %s packaging/apparmor/cellblock |\n"
                  "        sudo tee /etc/apparmor.d/cellblock\n"
                  "    sudo apparmor_parser -r /etc/apparmor.d/cellblock",
                  quoted);
}

void advice_on_failure(json_t *report, const char *why)
{
    struct host_facts facts = host_facts_read();

    report_advise(report, "A kernel could not be jailed: %s", why);
    if (facts.apparmor_restricts && !facts.in_container)
        advise_on_apparmor(report);
}
