#pragma once

#include <jansson.h>

#include "protocol/base/error.h"

/* What makes a jail hold a *guest*: a second kernel, under which the session's code runs.
 *
 * Such a jail shows the host's system, whatever its plan's `root`. What a plain jail would show is
 * beneath GUEST_TREE. Its first process is cellblock-relay, which speaks init/requests.h in init's
 * place, and has the guest's *settings* as its argument:
 *
 *   "is_emulated"  BOOL
 *   "filters"      [HEX]    seccomp programs for init, in the order in which to load them
 *   "limits"       {"memory_bytes", "tmp_bytes", "cpus", "processes", "open_files", "file_bytes",
 *                  "most_file_bytes"}. Zero turns one off, and "cpus" is a whole number
 *   "mounts"       [{"path", "access"}], parents first. The access is "rw" or "ro" for files that
 *                  the host may change at any time, and "fixed" for an installation
 *
 * The gateway changes the last two through the shim, as init's "call" with {"guest": SETTINGS}. */

#define GUEST_TREE "/guest"
#define GUEST_PROGRAMS "/run/cellblock-guest" /* holds cellblock-relay, -guest and -init */
#define GUEST_RUNTIME "/run/cellblock-vm"     /* shows `runtime` */
#define GUEST_KVM "/dev/kvm"

/* Stored: never renumber. */
enum isolation {
    ISOLATION_JAIL,
    ISOLATION_VM,
    ISOLATION_COUNT,
};

/* All zero for a plain jail. It is stored: never change what a key of its JSON means. */
struct guest_plan {
    enum isolation kind;
    bool is_emulated; /* the machine runs without KVM, which is then never opened */

    /* A folder with `kernel`, `virtiofsd`, and `modules` to load in the order of their names. */
    char *runtime;
};

const char *isolation_name(enum isolation kind);
bool isolation_parse(const char *name, enum isolation *kind, struct error *err);

struct guest_plan guest_plan_copy(const struct guest_plan *plan);
void guest_plan_clear(struct guest_plan *plan);

/* NULL for a plain jail, and the second takes that too. */
json_t *guest_plan_to_json(const struct guest_plan *plan);
bool guest_plan_from_json(const json_t *json, struct guest_plan *plan, struct error *err);

/* The path of QEMU, which lies where every jail shows it. NULL if it is not installed. */
const char *guest_find_monitor(void);

/* What a machine has, so that its programs can use `memory_bytes` beside its kernel. */
int64_t guest_machine_bytes(int64_t memory_bytes);

/* New values for those two settings. */
struct jail_plan;
struct jail_mounts;
json_t *guest_describe_limits(const struct jail_plan *plan);
json_t *guest_describe_mounts(const struct jail_mounts *mounts);
