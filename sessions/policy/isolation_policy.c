#include "sessions/policy/isolation_policy.h"

#include <errno.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "host/layout.h"
#include "protocol/base/alloc.h"
#include "protocol/base/json_field.h"
#include "protocol/base/path.h"

static bool read_machine(struct guest_plan *plan, json_t *json, const char *base, struct error *err)
{
    static const char *const keys[] = {"accelerator", "runtime", NULL};
    const char *accelerator = "kvm";
    const char *runtime = NULL;

    if ((json && !json_field_only(json, keys, err)) ||
        !json_field_string(json, "accelerator", &accelerator, err) ||
        !json_field_string(json, "runtime", &runtime, err))
        return false;
    plan->is_emulated = strcmp(accelerator, "emulation") == 0;
    plan->runtime = runtime ? path_resolve(base, runtime) : layout_helper("vm");
    return plan->is_emulated || strcmp(accelerator, "kvm") == 0 ||
           error_set(err, ERROR_INVALID, "\"accelerator\" must be \"kvm\" or \"emulation\"");
}

bool isolation_policy_read(struct guest_plan *plan, const json_t *profile, const char *base,
                           struct error *err)
{
    const char *name = isolation_name(ISOLATION_JAIL);
    json_t *machine = NULL;

    if (!json_field_string(profile, "isolation", &name, err) ||
        !isolation_parse(name, &plan->kind, err) ||
        !json_field_object(profile, "vm", &machine, err))
        return false;

    /* Whoever wrote that believes that there is a second wall. */
    if (plan->kind != ISOLATION_VM)
        return !machine || error_set(err, ERROR_INVALID, "\"vm\" needs \"isolation\": \"vm\"");
    return read_machine(plan, machine, base, err) || error_wrap(err, "\"vm\"");
}

static bool has_file(const struct guest_plan *plan, const char *name, struct error *err)
{
    AUTO_FREE char *path = path_resolve(plan->runtime, name);

    return access(path, R_OK) == 0 ||
           error_set(err, ERROR_UNSUPPORTED,
                     "%s is missing; `make vm-env` or `make install-vm` installs the guest's "
                     "kernel and virtiofsd",
                     path);
}

static bool check_machine(const struct guest_plan *plan, struct error *err)
{
    struct utsname host;

    if (uname(&host) < 0 || strcmp(host.machine, "x86_64") != 0)
        return error_set(err, ERROR_UNSUPPORTED, "it needs an x86-64 host");
    if (!has_file(plan, "kernel", err) || !has_file(plan, "virtiofsd", err))
        return false;
    if (!guest_find_monitor())
        return error_set(err, ERROR_UNSUPPORTED,
                         "/usr/bin/qemu-system-x86_64 is missing; install qemu-system-x86");
    return plan->is_emulated || access(GUEST_KVM, R_OK | W_OK) == 0 ||
           error_set(err, ERROR_UNSUPPORTED,
                     GUEST_KVM ": %s; turn on virtualization (nested, if this host is a virtual "
                               "machine), and run cellblock as root or in the group kvm",
                     strerror(errno));
}

bool isolation_policy_check_host(const struct guest_plan *plan, struct error *err)
{
    return plan->kind == ISOLATION_JAIL || check_machine(plan, err) ||
           error_wrap(err, "this host cannot give \"isolation\": \"%s\"",
                      isolation_name(plan->kind));
}
