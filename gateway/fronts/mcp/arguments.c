#include "gateway/fronts/mcp/arguments.h"

#include "protocol/base/json_field.h"

bool tool_read_name(const struct mcp_call *call, const char *key, const char **out,
                    struct error *err)
{
    const char *text = "";

    if (!json_field_string(call->arguments, key, &text, err))
        return false;
    if (text[0])
        *out = text;
    return true;
}
