#include "host/diagnosis.h"

#include <errno.h>
#include <linux/capability.h>
#include <stdlib.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "protocol/base/file.h"

enum {
    MAX_PROC_FILE_BYTES = 4 * MIB
};

static bool file_has(const char *path, const char *text)
{
    AUTO_BUFFER struct buffer content = {0};
    struct error ignored;

    return file_read(path, MAX_PROC_FILE_BYTES, &content, &ignored) &&
           strstr(buffer_bytes(&content).data, text);
}

/* The number that follows `label`, or -1. */
static long long number_in(const char *path, const char *label, int base)
{
    AUTO_BUFFER struct buffer content = {0};
    struct error ignored;

    if (!file_read(path, MAX_PROC_FILE_BYTES, &content, &ignored))
        return -1;

    const char *found = strstr(buffer_bytes(&content).data, label);
    return found ? strtoll(found + strlen(label), NULL, base) : -1;
}

static bool exists(const char *path)
{
    return access(path, F_OK) == 0;
}

struct host_facts host_facts_read(void)
{
    struct host_facts facts = {
        .is_root = geteuid() == 0,
        .lacks_sys_admin = !(number_in("/proc/self/status", "CapBnd:", 16) & 1 << CAP_SYS_ADMIN),
        .no_user_namespaces = number_in("/proc/sys/user/max_user_namespaces", "", 10) == 0 ||
                              (exists("/proc/self/ns") && !exists("/proc/self/uid_map")),
        .unprivileged_disabled =
            number_in("/proc/sys/kernel/unprivileged_userns_clone", "", 10) == 0,
        .apparmor_restricts =
            number_in("/proc/sys/kernel/apparmor_restrict_unprivileged_userns", "", 10) == 1,
        .seccomp_filtered = number_in("/proc/self/status", "Seccomp:", 10) > 0,
        .proc_masked = file_has("/proc/self/mountinfo", " /proc/sys ") ||
                       file_has("/proc/self/mountinfo", " /proc/kcore "),
        /* A pod without a service account token has only the last. */
        .in_container = exists("/.dockerenv") || exists("/run/.containerenv") ||
                        exists("/run/systemd/container") || exists("/run/secrets/kubernetes.io") ||
                        exists("/dev/termination-log"),
    };
    struct utsname system;

    if (uname(&system) == 0) {
        char *rest;

        facts.linux_major = (int)strtol(system.release, &rest, 10);
        facts.linux_minor = *rest == '.' ? (int)strtol(rest + 1, NULL, 10) : 0;
    }
    return facts;
}

static const char *diagnose_sandbox(const struct host_facts *facts)
{
    if (facts->in_container && facts->seccomp_filtered) {
        return "This container's seccomp profile probably forbids new namespaces. Start it with "
               "--security-opt seccomp=unconfined --security-opt apparmor=unconfined "
               "--security-opt systempaths=unconfined (Kubernetes: seccompProfile: Unconfined)";
    }
    if (facts->in_container && facts->proc_masked) {
        return "This container masks parts of /proc, so Linux refuses a jail its own. Start it "
               "with --security-opt systempaths=unconfined --security-opt apparmor=unconfined "
               "(Podman: --security-opt unmask=ALL; Kubernetes: procMount: Unmasked)";
    }
    if (facts->proc_masked) {
        return "Parts of /proc are masked, so Linux refuses a jail its own. In a systemd unit, "
               "turn off ProtectKernelTunables=, ProtectKernelLogs= and ProtectHostname=";
    }
    if (facts->seccomp_filtered) {
        return "A seccomp filter on cellblock probably forbids new namespaces. In a systemd unit, "
               "turn off RestrictNamespaces= and SystemCallFilter=";
    }
    return NULL;
}

const char *host_diagnose(const struct host_facts *facts)
{
    bool privileged = facts->is_root && !facts->lacks_sys_admin;
    int version = facts->linux_major * 1000 + facts->linux_minor;

    if (version > 0 && version < 5012)
        return "cellblock needs Linux 5.12 or later. Upgrade this host's kernel";
    if (facts->no_user_namespaces) {
        return "User namespaces are turned off. Run: sudo sysctl -w "
               "user.max_user_namespaces=65536 (Linux must be built with CONFIG_USER_NS)";
    }
    if (!privileged && facts->unprivileged_disabled) {
        return "User namespaces are reserved for root. Run: sudo sysctl -w "
               "kernel.unprivileged_userns_clone=1";
    }
    if (!privileged && facts->apparmor_restricts && !facts->in_container) {
        return "AppArmor restricts user namespaces, as on Ubuntu 24.04. Install an AppArmor "
               "profile that grants cellblock `userns`, or run: sudo sysctl -w "
               "kernel.apparmor_restrict_unprivileged_userns=0";
    }

    const char *sandbox = diagnose_sandbox(facts);
    if (sandbox)
        return sandbox;
    if (facts->is_root && facts->lacks_sys_admin) {
        return "Root lacks CAP_SYS_ADMIN here. Run cellblock as an ordinary user, or grant it "
               "(--cap-add SYS_ADMIN)";
    }
    if (!privileged && facts->apparmor_restricts) {
        return "AppArmor on this container's host restricts user namespaces. There, run: sudo "
               "sysctl -w kernel.apparmor_restrict_unprivileged_userns=0";
    }
    if (facts->in_container) {
        return "This container's AppArmor or SELinux policy may forbid mounts. Start it with "
               "--security-opt apparmor=unconfined or --security-opt label=disable "
               "(Kubernetes: appArmorProfile: Unconfined)";
    }
    return NULL;
}

bool host_explain(const struct host_facts *facts, struct error *err)
{
    struct error cause = *err;
    const char *diagnosis = host_diagnose(facts);
    bool refused = cause.errnum == EPERM || cause.errnum == EACCES || cause.errnum == ENOSPC ||
                   cause.errnum == ENOSYS || cause.errnum == EINVAL;

    if (refused && diagnosis) {
        error_set(err, cause.kind, "%s. %s", cause.message, diagnosis);
        err->errnum = cause.errnum;
    }
    return false;
}
