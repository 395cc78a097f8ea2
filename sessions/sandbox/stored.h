#pragma once

#include "protocol/ipc/jail_plan.h"
#include "sessions/sandbox/lineage.h"
#include "sessions/sandbox/mark.h"

/* What is stored of a running sandbox, so that the next gateway can adopt it. Later versions read
 * it: never change what a key means. */

struct sandbox_marks {
    struct mark shim;
    struct mark init;
    bool is_unused; /* the shim has never had a jail, so it has run nothing */
};

struct stored_sandbox {
    struct sandbox_marks marks;
    struct jail_plan jail;
    json_t *ancestors; /* [{"id", "memory_mb"}], from the outermost */
    int64_t fork_depth;
    bool is_paused;
    bool has_node_proxy; /* a jail that 0.1.0 built has no JAIL_NODE_PROXY */
};

/* Adds its keys to `object`. False if they cannot be written as JSON. */
bool stored_sandbox_write(const struct stored_sandbox *stored, json_t *object);

/* Fills a zeroed `stored` as far as it can, and borrows from `object`. Clear it afterwards,
 * whatever the result. Marks from another boot mean nothing, and are left empty. */
bool stored_sandbox_read(struct stored_sandbox *stored, const json_t *object,
                         bool is_from_this_boot, struct error *err);
void stored_sandbox_clear(struct stored_sandbox *stored);

/* Fills a zeroed `jail` as the stored one was built, whatever the profile now says. Only the
 * workspace may have moved. */
void stored_sandbox_plan_jail(const struct stored_sandbox *stored, const char *workspace,
                              const char *views, struct jail_plan *jail);

/* A new value for `ancestors`. */
json_t *stored_sandbox_list_ancestors(const struct lineage *lineage);

/* Enters its ancestors in `all`, and returns the innermost, or NULL. */
struct lineage *stored_sandbox_enter_ancestors(const struct stored_sandbox *stored,
                                               struct lineages *all, const char *owner);
