#pragma once

#include "gateway/fronts/common/previews.h"
#include "gateway/fronts/e2b/front.h"

/* Who may call the host names that a sandbox's getHost gives: anyone if it is public, and otherwise
 * those who have its traffic token. */
struct preview_gate e2b_traffic_gate(struct e2b *e2b);
