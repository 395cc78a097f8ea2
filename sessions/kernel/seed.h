#pragma once

#include "protocol/base/uuid.h"
#include "sessions/kernel/introspection/query.h"

/* A frozen fork of a kernel, in that kernel's jail, from which new kernels grow. It is the jail's
 * own process, so nothing here reads from it. See kernel-shim/python/site/cellblock_seed. */
struct sandbox;

/* Fails with an ERROR_CONFLICT if the kernel's language rules it out. */
bool seed_is_possible(const struct kernel *kernel, struct error *err);

typedef void seed_made(const struct message *reply, const struct error *err, void *context);

/* Asks the kernel to leave a seed under a new `name`, as query_send would ask. */
struct query *seed_make(struct kernel *kernel, struct uuid name, double timeout_s, seed_made *done,
                        void *context, struct error *err);

/* The same, for a seed that comes with no copy of the workspace. It saves for itself the files that
 * must go back with the objects that write them. */
struct query *seed_make_in_place(struct kernel *kernel, struct uuid name, double timeout_s,
                                 seed_made *done, void *context, struct error *err);

/* Appends {"kind", "name"} for each thing that the reply says was left behind. */
void seed_read_losses(const struct message *reply, json_t *losses);

/* Orders a kernel, and returns the seed socket for starter_release, or -1. It grows in `elsewhere`,
 * or in the seed's own `home` if that is NULL. The seed ends with it if `is_last`. */
int seed_order(const struct sandbox *home, struct uuid name, struct sandbox *elsewhere,
               bool is_last, struct error *err);

void seed_end(const struct sandbox *home, struct uuid name);

/* Ends a seed that was asked for, and that the kernel may have yet to leave. */
void seed_forsake(struct kernel *kernel, const struct sandbox *home, struct uuid name);
