#pragma once

#include "gateway/fronts/common/placements.h"

/* Where a cluster sends the requests of this front that have no id in their path. */

extern const struct placement as_new_kernel;
extern const struct placement as_new_binding;
extern const struct placement by_chosen_workspace;
extern const struct placement by_chosen_files;
extern const struct placement as_whole_list;
extern const struct placement as_total_status;
