#pragma once

#include "gateway/cluster/forward.h"

/* Fills cluster->routes with the routes of every front that may concern another node. */
void cluster_add_routes(struct cluster *cluster);
