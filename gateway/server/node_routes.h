#pragma once

#include "gateway/server/router.h"

/* What an admin asks of one node: its health and its pools. The front is a struct operations. */
extern const struct route node_routes[];

/* /v1/nodes, for a gateway that is in no cluster. */
extern const struct route lone_node_routes[];

/* By the parameter "node". The route's handler begins with node_check_choice. */
extern const struct placement by_node;
bool node_check_choice(const struct call *call, struct error *err);
