#pragma once

#include "protocol/base/string_list.h"
#include "protocol/ipc/jail_plan.h"
#include "sessions/policy/gpu/gpu_policy.h"
#include "sessions/policy/image_policy.h"
#include "sessions/policy/limits.h"
#include "sessions/policy/network_policy.h"
#include "sessions/policy/package_policy.h"
#include "sessions/policy/secret_policy.h"

/* How a derived profile's kernels reach its packages. */
struct activation {
    struct string_list path;  /* directories to put in front of PATH */
    char *kernel;             /* the kernelspec that runs on the Python of this prefix, or NULL: */
    const char *conda_prefix; /* static */
};

/* The operator's named policy for sessions. Sessions share it, and once they do, only
 * `is_retired` changes. */
struct profile {
    size_t references;
    char *name;
    struct limits limits;     /* for a session that asks for nothing */
    struct limits ceilings;   /* the most that one may ask for */
    double jupyter_timeout_s; /* in place of timeout_s for Jupyter clients' cells; 0 for none */
    struct jail_mounts mounts;
    struct string_list env;
    struct network_policy network;
    struct secret_policy secrets;
    char *root; /* the real path of an image to show in place of this host's system, or NULL */
    struct string_list kernels; /* the names of the kernelspecs that it offers; empty for all */
    struct string_list devices;
    struct gpu_policy gpus;
    struct guest_plan guest; /* its "isolation" */
    bool is_retired;         /* a reload has replaced it, so it gets no template and no spares */
    bool drops_setuid;       /* as in struct jail_limits; only for a build that unpacks an image */
    bool allows_fork;
    bool allows_root;           /* its jails may be unsealed */
    bool is_warm;               /* Python kernels are forked from a template */
    struct string_list preload; /* modules that it imports, where they are installed */
    int64_t pool;               /* spare sessions for each kernelspec in use */
    int64_t ready_jails; /* and empty jails, once a request has found no such spare to suit it */
    struct package_policy packages;
    struct image_policy images;
    struct limits build_limits; /* of the jail in which an environment is built */

    /* Zero unless it is derived: see derived.h. */
    struct profile *base;
    json_t *environment; /* what its sessions record: {"id", "facts"} for each provider */
    struct activation activation;
    bool is_on_demand; /* one token asked for it, so its spares and template give way to others */
};

struct profile *profile_retain(struct profile *profile);
void profile_release(struct profile *profile);

/* Adds HOST:JAIL[:ro|rw|cow]. A relative HOST lies under `base`. */
bool profile_add_mount(struct profile *profile, const char *text, const char *base,
                       struct error *err);

/* Adds the files from which it took passwords and secrets. `config_file` may be NULL. */
void profile_list_secret_files(const struct profile *profile, const char *config_file,
                               struct string_list *files);

/* Whether it has a `cow` mount. */
bool profile_has_views(const struct profile *profile);

/* Where the jail sees the directory that a client calls `path`, or NULL if it is in no mount.
 * That is a path on this host, one in the jail, or one relative to a mount. The caller frees it. */
char *profile_locate(const struct profile *profile, const char *path);

/* The built-in "default" and "strict", and the operator's own. */
struct profiles {
    struct profile **items;
    size_t count;
    const char *state_dir; /* whose disk bounds disk_mb; borrowed by profiles_read, and optional */
};

/* `json` is the config's "profiles", or NULL. Clear `profiles` afterwards, whatever the result. */
bool profiles_read(struct profiles *profiles, json_t *json, const char *base, struct error *err);
void profiles_clear(struct profiles *profiles);

struct profile *profiles_find(const struct profiles *profiles, const char *name, struct error *err);
