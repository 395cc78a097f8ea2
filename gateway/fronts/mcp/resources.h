#pragma once

#include "gateway/fronts/mcp/exchange.h"

/* Each output of an execution is a resource, so that a client can fetch an image that was shrunk.
 * None is listed: results link to them. */

/* A session's id follows. */
#define RESOURCE_PREFIX "cellblock://sessions/"

struct resource_address {
    struct uuid session;
    struct uuid execution;
    size_t index;
    size_t part; /* from 1; 0 for the whole */
};

/* The caller frees it. */
char *resources_uri(const char *session_id, const char *execution_id, size_t index);

/* Fills a zeroed `address`. A NUL follows `uri`. */
bool resources_parse_uri(struct bytes uri, struct resource_address *address, struct error *err);

bool resources_list(const struct mcp_call *call, struct rpc_fault *fault);
bool resources_list_templates(const struct mcp_call *call, struct rpc_fault *fault);
bool resources_read(const struct mcp_call *call, struct rpc_fault *fault);
