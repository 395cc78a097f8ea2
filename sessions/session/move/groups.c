#include "sessions/session/move/groups.h"

#include <string.h>

#include "sessions/store/public.h"
#include "sessions/workspace/public.h"

#define VOLUME "owner || '/' || json_extract(volume.value, '$.name') "
#define FROM_LINKS                                                                         \
    "FROM sessions, json_each(CAST(settings AS TEXT), '$." VOLUMES_SETTING "') AS volume " \
    "WHERE NOT deleted AND snapshot IS NULL "

const char *move_groups_name(const struct move_groups *groups, const char *subject)
{
    const char *name = json_string_value(json_object_get(groups->links, subject));

    while (name && strcmp(name, subject) != 0) {
        subject = name;
        name = json_string_value(json_object_get(groups->links, subject));
    }
    return name;
}

/* The least of its volumes names a group, so a gateway that starts again finds the same name. */
static void link_session(struct move_groups *groups, const char *session, const char *volume)
{
    const char *one = move_groups_name(groups, volume) ?: volume;
    const char *other = move_groups_name(groups, session) ?: one;
    const char *least = strcmp(one, other) < 0 ? one : other;

    /* Those three may lie in `links`, so they are copied before that changes. */
    json_object_update_new(groups->links, json_pack("{ss ss ss ss}", one, least, other, least,
                                                    volume, least, session, least));
}

bool move_groups_find(struct move_groups *groups, struct store *store, struct error *err)
{
    AUTO_ROWS struct rows rows = store_read(store, SQL("SELECT sessions.id, " VOLUME FROM_LINKS));

    groups->links = groups->links ?: json_object();
    json_decref(groups->nodes);
    groups->nodes = json_object();
    while (rows_next(&rows))
        link_session(groups, rows_text(&rows, 0), rows_text(&rows, 1));
    return rows_check(&rows, err);
}

void move_groups_clear(struct move_groups *groups)
{
    json_decref(groups->links);
    json_decref(groups->nodes);
    *groups = (struct move_groups){0};
}

const char *move_groups_node(const struct move_groups *groups, const char *subject)
{
    const char *name = move_groups_name(groups, subject);

    return name ? json_string_value(json_object_get(groups->nodes, name)) : NULL;
}

bool move_groups_bind(struct move_groups *groups, const char *subject, const char *node,
                      struct error *err)
{
    const char *name = move_groups_name(groups, subject);
    const char *bound = move_groups_node(groups, subject);

    if (name && !bound)
        json_object_set_new(groups->nodes, name, json_string(node));
    return !bound || strcmp(bound, node) == 0 ||
           error_set(err, ERROR_CONFLICT, "it must follow a volume to the node %s", bound);
}

bool move_groups_list_neighbours(struct store *store, const char *subject,
                                 struct string_list *subjects, struct error *err)
{
    AUTO_ROWS struct rows rows = store_read(
        store, strchr(subject, '/')
                   ? SQL("SELECT sessions.id " FROM_LINKS "AND stopped IS NULL AND " VOLUME "= ?",
                         SQL_TEXT(subject))
                   : SQL("SELECT " VOLUME FROM_LINKS "AND sessions.id = ?", SQL_TEXT(subject)));

    while (rows_next(&rows))
        string_list_add(subjects, rows_text(&rows, 0));
    return rows_check(&rows, err);
}
