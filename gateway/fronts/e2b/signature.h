#pragma once

#include "gateway/fronts/e2b/lease.h"

/* The sandbox whose token signed the URL of a download or an upload. The SDKs make such URLs for
 * others to use, and each is good for one path and one direction. */
struct lease *signature_find_lease(const struct e2b *e2b, const struct http_request *request,
                                   struct error *err);
