#pragma once

#include <jansson.h>

#include "protocol/base/error.h"
#include "protocol/base/string_list.h"

struct store;

/* A session can run only beside all of its volumes, though each is a subject of its own. So the
 * sessions and volumes that are linked, however indirectly, form a *group*, which goes to one node.
 * Starts as {0}. */
struct move_groups {
    json_t *links; /* by subject: another of its group, nearer to the one that names it */
    json_t *nodes; /* by group: where a part of it has gone */
};

/* Adds the links that the store has now, and forgets the nodes. Links outlast their sessions. */
bool move_groups_find(struct move_groups *groups, struct store *store, struct error *err);
void move_groups_clear(struct move_groups *groups);

/* The subject that names the group, or NULL if `subject` is in none. */
const char *move_groups_name(const struct move_groups *groups, const char *subject);

/* NULL if the subject is in no group, or if none of that has gone yet. */
const char *move_groups_node(const struct move_groups *groups, const char *subject);

/* Fails if a part of the subject's group has gone elsewhere. */
bool move_groups_bind(struct move_groups *groups, const char *subject, const char *node,
                      struct error *err);

/* Adds the subjects that are linked to this one directly: a session's volumes, or the running
 * sessions that have a volume. */
bool move_groups_list_neighbours(struct store *store, const char *subject,
                                 struct string_list *subjects, struct error *err);
