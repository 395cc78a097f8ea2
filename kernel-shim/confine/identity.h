#pragma once

#include <sys/types.h>

#include "protocol/base/error.h"

/* A session's user namespace maps one id: JAIL_UID inside is `host_id` outside when the caller is
 * root, and else the caller's own. These calls leave root behind for good, and give every
 * capability in the namespace. */

/* A user namespace for another to nest in: the outer one, or that of a fork's parent. */
struct nest {
    int fd;         /* of the namespace, or of a process in it */
    uid_t owner_id; /* on the host, of the outermost; 0 unless the caller is root */
    uid_t inner_id; /* what `host_id` is called there */
};

/* Makes the namespace, and with it those named by the CLONE_NEW* flags in `others`. `nest` may be
 * NULL. */
bool identity_create(uid_t host_id, const struct nest *nest, int others, struct error *err);

/* Enters that user namespace, and `others` of the same process. */
bool identity_join(const struct nest *nest, int others, struct error *err);

/* Makes and enters the outer namespace (see JAIL_OUTER). Returns a descriptor of it, or -1. */
int identity_create_outer(uid_t first_id, uid_t count, struct error *err);

/* Fails unless `host_id` suits the caller: root needs one, and nobody else may have one. */
bool identity_check(uid_t host_id, struct error *err);

/* Maps one uid and one gid in the new user namespace of the process at `proc_dir`. */
bool identity_map(const char *proc_dir, uid_t inner_uid, gid_t inner_gid, uid_t outer_uid,
                  gid_t outer_gid, struct error *err);
