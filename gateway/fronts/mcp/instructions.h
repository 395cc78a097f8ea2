#pragma once

#include "gateway/fronts/mcp/front.h"

/* Appends what a model is told as it connects: how to use the tools, and what the sessions of this
 * client will have. It starts no session. Some clients keep only 2,048 characters, so long lists
 * are cut. */
void instructions_write(const struct mcp *mcp, const struct mcp_client *client, struct buffer *out);
