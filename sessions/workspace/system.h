#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#include "protocol/base/error.h"
#include "protocol/ipc/jail_plan.h"

/* The *system* is all that a running jail shows outside its home and its mounts: /tmp, /etc, /usr
 * and so on. It is reached through the jail's own root, with the jail's rights, so whatever is
 * read-only or hidden there is so here. */

/* Plain data, which any thread may use. {0} is none. */
struct system_access {
    /* An O_PATH descriptor, or -1 once that jail has ended. */
    int (*open_root)(const struct system_access *access);
    int64_t process; /* with the next, names the jail to that function */
    int64_t started;
    uid_t host_id; /* whose rights the jail has, if the gateway is root */
};

/* Among a reach's mounts, the system is one at "/". */
void system_add_mount(const struct system_access *access, struct jail_mounts *mounts);
bool system_is(const struct jail_mount *mount);

/* The rest block, and report failure in errno unless they take an error. */

/* As beneath_open_across, but it refuses /proc, where the gateway has rights that a jail lacks. */
int system_open(int directory_fd, const char *path, int flags);

/* Whether a client may change `name` in `parent_fd`, the directory at `parent`. Linux keeps a mount
 * point in its place only for those in the mount's own namespace, which the gateway is not. So it
 * touches none, and nothing in a mount that has strayed from where its profile put it. */
bool system_may_change(int root_fd, const char *parent, int parent_fd, const char *name,
                       bool takes_away);

/* The system's writable places are memory, which Linux charges to whoever writes it. So together
 * they take no more from the gateway than /tmp may hold. */
bool system_check_room(int root_fd, int64_t more_bytes, struct error *err);
