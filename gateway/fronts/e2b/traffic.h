#pragma once

#include "gateway/fronts/common/previews.h"
#include "gateway/fronts/e2b/lease.h"

/* Who may call the host names that a sandbox's getHost gives: whoever has the name if it is public,
 * and otherwise those who have its traffic token. An id is in logs and lists, so a public sandbox's
 * names also have a key, unless the config says that the id is enough. */
struct preview_gate e2b_traffic_gate(struct e2b *e2b);

bool traffic_is_public(const struct lease *lease);

/* What getHost puts after PORT-ID, with the key if one is needed. The caller frees it. */
char *traffic_domain(const struct lease *lease, const struct http_request *request);
