/* Whatever a template's definition holds, its plan has only steps that could be run. */

#include <assert.h>
#include <stdint.h>

#include "gateway/fronts/e2b/template_plan.h"
#include "protocol/base/json_field.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    CLEANUP(template_plan_clear) struct template_plan plan = {0};
    struct error err;
    AUTO_JSON json_t *definition =
        json_parse_object((struct bytes){(const char *)data, size}, &err);

    if (!definition || !template_plan_read(&plan, definition, (struct template_base){0}, &err))
        return 0;
    assert(plan.count <= TEMPLATE_MAX_STEPS && json_is_object(plan.facts));
    for (size_t i = 0; i < plan.count; i++)
        assert(plan.steps[i].argv.count > 0 && plan.steps[i].cwd[0] == '/');
    return 0;
}
