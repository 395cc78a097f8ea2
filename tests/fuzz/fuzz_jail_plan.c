#include <stdlib.h>

#include "protocol/base/json_field.h"
#include "protocol/ipc/jail_plan.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void require(bool condition)
{
    if (!condition)
        abort();
}

/* The helper walks these paths name by name, and trusts each name to lead downwards. */
static bool leads_down(const char *path)
{
    struct bytes text = bytes_of(path);

    return path[0] == '/' && !strstr(path, "//") && !strstr(path, "/../") &&
           !bytes_ends_with(text, "/") && !bytes_ends_with(text, "/..");
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    CLEANUP(jail_plan_clear) struct jail_plan plan = {0};
    CLEANUP(jail_plan_clear) struct jail_plan copy = {0};
    struct error err;
    AUTO_JSON json_t *json = json_parse_object((struct bytes){(const char *)data, size}, &err);

    if (!json || !jail_plan_from_json(json, &plan, &err))
        return 0;
    for (size_t i = 0; i < plan.mounts.count; i++)
        require(leads_down(plan.mounts.items[i].jail));
    for (size_t i = 0; i < plan.devices.count; i++)
        require(leads_down(plan.devices.items[i]));

    AUTO_JSON json_t *first = jail_plan_to_json(&plan);
    require(first && jail_plan_from_json(first, &copy, &err));

    AUTO_JSON json_t *second = jail_plan_to_json(&copy);
    require(json_equal(first, second));
    return 0;
}
