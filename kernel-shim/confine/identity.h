#pragma once

#include <sys/types.h>

#include "protocol/base/error.h"

/* A session's user namespace maps one id: JAIL_UID inside is `host_id` outside when the caller is
 * root, and else the caller's own. Both calls leave root behind for good, and give every
 * capability in the namespace. */

/* Makes the namespace, and with it those named by the CLONE_NEW* flags in `others`. */
bool identity_create(uid_t host_id, int others, struct error *err);

/* Enters the user namespace, and `others`, of the process behind `pidfd`. */
bool identity_join(uid_t host_id, int pidfd, int others, struct error *err);

/* Fails unless `host_id` suits the caller: root needs one, and nobody else may have one. */
bool identity_check(uid_t host_id, struct error *err);

/* Maps one uid and one gid in the new user namespace of the process at `proc_dir`. */
bool identity_map(const char *proc_dir, uid_t inner_uid, gid_t inner_gid, uid_t outer_uid,
                  gid_t outer_gid, struct error *err);
