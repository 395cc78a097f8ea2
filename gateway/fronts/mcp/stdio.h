#pragma once

#include "gateway/fronts/mcp/front.h"

/* Serves MCP to one client on standard input and output, a message a line. */
struct mcp_stdio;

/* `on_end` runs once, from the loop: when the input has ended and all of it is answered, or when
 * nobody reads the output any more. What `client` points to must outlive the result. */
struct mcp_stdio *mcp_stdio_new(struct mcp *mcp, const struct mcp_client *client,
                                void (*on_end)(void *context), void *context);

/* Free its `mcp` first. Accepts NULL. */
void mcp_stdio_free(struct mcp_stdio *stdio);
