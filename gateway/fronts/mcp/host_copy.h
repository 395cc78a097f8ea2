#pragma once

#include "gateway/fronts/mcp/exchange.h"

/* For a client on this host: copies a session's file into the named workspace "shared", and answers
 * with where that is. The jail cannot change the copy, or put a link in its place. */
bool host_copy_answer(const struct mcp_call *call, const struct workspace *workspace,
                      const char *path, struct error *err);
