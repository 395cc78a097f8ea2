#pragma once

#include "gateway/fronts/mcp/exchange.h"

/* Reads an optional string, taking "" for none: some models fill in every argument. */
bool tool_read_name(const struct mcp_call *call, const char *key, const char **out,
                    struct error *err);
