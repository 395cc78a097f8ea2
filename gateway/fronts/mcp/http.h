#pragma once

#include "gateway/fronts/mcp/front.h"
#include "gateway/server/router.h"

/* Serves MCP's streamable HTTP transport at /mcp. Free `mcp` before the HTTP server, so that
 * closing the connections cancels no cell. */
void mcp_http_add_routes(struct mcp *mcp, struct router *router);
