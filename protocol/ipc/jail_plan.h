#pragma once

#include <jansson.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#include "protocol/base/error.h"
#include "protocol/base/string_list.h"
#include "protocol/ipc/guest_plan.h"

/* What the gateway asks of cellblock-jail, the only program that takes privileged steps. It runs
 * once per request and reads nothing from a jail.
 *
 * It starts with an empty environment and a packet socket (see base/packet.h) on JAIL_PLAN_FD,
 * receives one plan, answers with {} or {"error": TEXT}, and exits.
 *
 *   JAIL_BUILD   Takes two descriptors: a pidfd of the session's shim, whose user and network
 *                namespaces the jail shares, and the socket on which the jail's init is to serve.
 *                Answers with {"pid": N} and a pidfd of init, which outlives the helper.
 *                Up to JAIL_MAX_CGROUPS more descriptors are open cgroup.procs or tasks files:
 *                init, and so everything in the jail, starts in those cgroups.
 *                With `is_nested`, a pidfd of another jail's init comes before them: the new PID
 *                namespace lies within that one's, so that a fork of its kernel can join.
 *   JAIL_ATTACH  Takes a pidfd of init, and adds `mounts` to its running jail. It reads nothing
 *                else of the plan but the ids and `guest`. A prefix that the jail already shows is
 *                skipped.
 *   JAIL_REFIT   Takes a pidfd of init, and gives its running jail `tmp_bytes` and the numbers in
 *                `limits`: as rlimits of all its processes, and in what /proc and /sys show.
 *   JAIL_UNSEAL  Takes a pidfd of init, and gives its running jail a layer of `tmp_bytes`, and
 *                JAIL_SUDO: see kernel-shim/jail/layer.h. With a `root`, `mounts` has that image
 *                at JAIL_LAYER_IMAGE.
 *   JAIL_OUTER   Answers with the outer user namespace, in which templates run and those of
 *                sessions nest. It maps `host_id_count` ids, from `host_id`, onto those from
 *                JAIL_UID. A process there may join the namespaces of its own id.
 *   JAIL_TEMPLATE  Takes the outer namespace. Becomes `argv`, with `env`, among a jail's files and
 *                under its common filter, but with no workspace and no PID namespace. It answers
 *                only if that fails: the program has JAIL_PLAN_FD, and answers for itself.
 *
 * A mount's path in the jail may not pass through a symbolic link. Missing directories are made,
 * so a mount inside the workspace leaves an empty one there. */

enum {
    JAIL_PLAN_FD = 3,
    JAIL_MAX_CGROUPS = 4,
    JAIL_MAX_MOUNTS = 256,
};

/* Who a kernel is, and where it lives, as seen from inside. */
enum {
    JAIL_UID = 1000,
    JAIL_GID = 1000
};
#define JAIL_USER "user"
#define JAIL_HOME "/home/user"
#define JAIL_ROOT_HOME "/root"
#define JAIL_RUN_DIR "/run/cellblock"            /* writable; holds connection files */
#define JAIL_PROGRAMS "/run/cellblock-bin"       /* on PATH, ahead of the system's */
#define JAIL_START_DIR "/run/cellblock-start"    /* holds what R, bash and Node start with */
#define JAIL_PYTHON_SITE "/run/cellblock-python" /* holds kernel-shim/python/site */
#define JAIL_VIEWS "/run/cellblock-views"        /* holds a link to each JAIL_MOUNT_VIEW */
#define JAIL_LAYER "/run/cellblock-layer"        /* these three only once it is unsealed */
#define JAIL_LAYER_IMAGE JAIL_LAYER "/image"
#define JAIL_SUDO JAIL_PROGRAMS "/sudo"
#define JAIL_TREE_NAMESPACE "/run/lobby/tree" /* see kernel-shim/jail/mount_table.h */

#define JAIL_NODE_PROXY JAIL_START_DIR "/node-proxy.cjs"

/* Only a jail with an authority has these. */
#define JAIL_TRUST_DIR "/run/cellblock-trust"
#define JAIL_TRUST_AUTHORITY JAIL_TRUST_DIR "/authority.pem"
#define JAIL_TRUST_BUNDLE JAIL_TRUST_DIR "/bundle.pem" /* the system's roots, and the authority */

enum jail_action {
    JAIL_BUILD,
    JAIL_ATTACH,
    JAIL_OUTER,
    JAIL_TEMPLATE,
    JAIL_REFIT,
    JAIL_UNSEAL,
};

enum jail_mount_kind {
    JAIL_MOUNT_PREFIX,     /* a kernel's installation; read-only */
    JAIL_MOUNT_READ_ONLY,  /* the operator's files, which the kernel sees as its own */
    JAIL_MOUNT_READ_WRITE, /* the same; new files belong to the directory's owner */
    JAIL_MOUNT_WORKSPACE,  /* as READ_WRITE, but ours: it may be chowned where idmapping fails */
    JAIL_MOUNT_VIEW,       /* as WORKSPACE: a session's own copy of the operator's folder */
    JAIL_MOUNT_VOLUME,     /* as WORKSPACE: a named workspace, beside the session's own */
    JAIL_MOUNT_COW,        /* a view's folder, in a profile. No plan may have one */
};

struct jail_mount {
    enum jail_mount_kind kind;
    char *host; /* a directory or a file; a PREFIX that is a link to a file stays a link */
    char *jail; /* absolute and normalized */
};

/* Starts as {0}, and owns its strings. */
struct jail_mounts {
    struct jail_mount *items;
    size_t count;
};

void jail_mounts_add(struct jail_mounts *mounts, enum jail_mount_kind kind, const char *host,
                     const char *jail);
void jail_mounts_extend(struct jail_mounts *mounts, const struct jail_mounts *more);
void jail_mounts_clear(struct jail_mounts *mounts);

/* Whether its files lie in the state directory, and count against a session's disk_mb. */
bool jail_mount_is_ours(const struct jail_mount *mount);

/* Zero turns each one off. */
struct jail_limits {
    int64_t file_bytes;      /* the largest file that a process may write */
    int64_t processes;       /* threads count, and so do the shim's and the supervisor */
    int64_t open_files;      /* per process */
    int64_t most_file_bytes; /* to which JAIL_REFIT may raise the first two */
    int64_t most_processes;
    int64_t guest_processes; /* a guest enforces these, and `file_bytes` and `open_files` */
    bool forbid_fallocate;
    bool drops_setuid; /* chmod leaves that bit out, where it would otherwise fail */
    bool allow_fork;   /* see confine/jail_filter.h */

    /* Shown in /proc and /sys, where libraries look to size themselves, but not enforced. */
    int64_t memory_bytes;
    double cpus;
};

struct jail_plan {
    enum jail_action action;
    uid_t host_id; /* the uid and gid behind JAIL_UID when the gateway is root, else 0 */
    uid_t host_id_count;
    uid_t owner_id; /* who owns the outermost user namespace; 0 means `host_id` */
    bool is_nested;
    int64_t tmp_bytes; /* the size of /tmp, and of /dev/shm; 0 gives 64 MiB */
    struct jail_mounts mounts;
    char *root; /* an unpacked image to show in place of the host's system directories, or NULL */
    struct string_list devices; /* device nodes beneath /dev to share; their modes still apply */
    json_t *gpus;               /* see jail_gpus.h; or NULL */
    char *authority;            /* a certificate for programs to trust, in PEM; or NULL */
    struct guest_plan guest;
    struct jail_limits limits;
    struct string_list argv;
    struct string_list env;
};

/* NULL if a path is not UTF-8. */
json_t *jail_plan_to_json(const struct jail_plan *plan);

/* Fills a zeroed plan. Clear it afterwards, whatever the result. */
bool jail_plan_from_json(const json_t *json, struct jail_plan *plan, struct error *err);

/* Frees the strings and lists. */
void jail_plan_clear(struct jail_plan *plan);

/* Whether every jail shows this normalized host path, without a mount of its own. */
bool jail_shows_system_path(const char *path);

/* The directories that make up a system, as absolute paths. Ends with NULL. */
extern const char *const jail_system_directories[];
