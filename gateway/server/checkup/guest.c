#include "gateway/server/checkup/guest.h"

#include <stdio.h>

#include "gateway/server/checkup/report.h"
#include "protocol/base/file.h"

#define BOOT_ID "/proc/sys/kernel/random/boot_id"

const char *guest_script(const struct guest_plan *plan)
{
    return plan->kind == ISOLATION_JAIL ? ""
                                        : "read -r boot <" BOOT_ID
                                          "; read -r release </proc/sys/kernel/osrelease\n"
                                          "echo \"guest $boot $release\"\n";
}

void guest_report(json_t *report, const struct guest_plan *plan, const char *output)
{
    AUTO_BUFFER struct buffer hosts_boot = {0};
    struct finding finding = {.name = "virtual machine"};
    char boot[40];
    char release[80];

    if (plan->kind == ISOLATION_JAIL)
        return;
    finding.is_on = sscanf(output, "guest %39s %79s", boot, release) == 2 &&
                    file_read(BOOT_ID, KIB, &hosts_boot, &(struct error){0}) &&
                    !bytes_starts_with(buffer_bytes(&hosts_boot), boot);
    if (finding.is_on)
        snprintf(finding.detail, sizeof(finding.detail), "Linux %s, under %s", release,
                 plan->is_emulated ? "emulation" : "KVM");
    else
        snprintf(finding.detail, sizeof(finding.detail), "the program showed no kernel of its own");
    report_add(report, &finding, true);
    if (plan->is_emulated)
        report_advise(report, "Emulation is slow, and QEMU does not count it as a security "
                              "boundary. For strangers' code, use \"accelerator\": \"kvm\".");
}
