#pragma once

#include "gateway/fronts/e2b/front.h"

/* To E2B a snapshot is a template, whose id is its name with an optional tag. */

/* The name in such an id. The caller frees it. */
char *e2b_snapshot_name(const char *template);
