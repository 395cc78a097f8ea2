#include "sessions/sandbox/limits/cgroup_place.h"

#include <stdlib.h>
#include <string.h>

#include "protocol/base/alloc.h"
#include "protocol/base/path.h"
#include "protocol/base/string_list.h"

enum {
    FIELD_ROOT = 3,
    FIELD_MOUNT_POINT = 4,
    FIELDS_FROM_TYPE = 3, /* a line ends with the type, the source and the options */
};

static bool lists(const char *commas, const char *name)
{
    AUTO_STRINGS struct string_list names = {0};

    string_list_split(&names, commas, ',');
    return string_list_has(&names, name);
}

/* Lines are NUMBER:CONTROLLERS:PATH. A path that climbs lies outside our cgroup namespace. */
static char *own_group(const char *controller, const char *membership)
{
    AUTO_STRINGS struct string_list lines = {0};

    string_list_split(&lines, membership, '\n');
    for (size_t i = 0; i < lines.count; i++) {
        char *rest = lines.items[i];

        strsep(&rest, ":");

        const char *controllers = strsep(&rest, ":");
        if (!rest || !(controller ? lists(controllers, controller) : controllers[0] == '\0'))
            continue;
        return rest[0] == '/' && strncmp(rest, "/..", 3) != 0 ? path_normalize(rest) : NULL;
    }
    return NULL;
}

/* Linux writes a space in a mount's path as \040. */
static char *unescape(char *text)
{
    char *out = text;

    for (const char *at = text; *at; out++) {
        bool escaped = at[0] == '\\' && strspn(at + 1, "01234567") >= 3;

        *out = (char)(escaped ? (at[1] - '0') * 64 + (at[2] - '0') * 8 + (at[3] - '0') : at[0]);
        at += escaped ? 4 : 1;
    }
    *out = '\0';
    return text;
}

static char *through_mount(const char *line, const char *controller, const char *group)
{
    AUTO_STRINGS struct string_list fields = {0};

    string_list_split(&fields, line, ' ');
    if (fields.count <= FIELD_MOUNT_POINT + FIELDS_FROM_TYPE)
        return NULL;

    const char *type = fields.items[fields.count - FIELDS_FROM_TYPE];
    const char *root = unescape(fields.items[FIELD_ROOT]);
    if (strcmp(type, controller ? "cgroup" : "cgroup2") != 0 || root[0] != '/' ||
        (controller && !lists(fields.items[fields.count - 1], controller)))
        return NULL;

    /* A container is often given only its own part of the hierarchy. */
    const char *rest = path_beneath(root, group);
    AUTO_FREE char *path =
        rest ? alloc_format("/%s%s", unescape(fields.items[FIELD_MOUNT_POINT]), rest) : NULL;
    return path ? path_normalize(path) : NULL;
}

char *cgroup_place(const char *controller, const char *membership, const char *mountinfo)
{
    AUTO_FREE char *group = own_group(controller, membership);
    AUTO_STRINGS struct string_list lines = {0};
    char *place = NULL;

    string_list_split(&lines, mountinfo, '\n');

    /* From the end, because a later mount may cover an earlier one. */
    for (size_t i = lines.count; group && !place && i > 0; i--) {
        if (strstr(lines.items[i - 1], " - cgroup"))
            place = through_mount(lines.items[i - 1], controller, group);
    }
    return place;
}
