#pragma once

#include "gateway/cluster/forward.h"

/* Names the nodes that a listing lacks, separated by commas. */
#define LISTING_SILENT_HEADER "Cellblock-Silent-Nodes"

/* Answers with the items of each node in turn, in the order of their tags. A cursor is a tag, a
 * '-', and that node's own cursor. `form` is static. */
void listing_start(const struct forward *forward, const struct listing_form *form);
