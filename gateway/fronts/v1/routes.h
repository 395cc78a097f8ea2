#pragma once

#include "gateway/fronts/v1/front.h"

void v1_add_routes(struct v1 *v1, struct router *router);

/* Each table's front is a struct v1. */

extern const struct route v1_command_routes[];
extern const struct route v1_session_routes[];
extern const struct route v1_overview_routes[];
extern const struct route v1_limit_routes[];
extern const struct route v1_fork_routes[];
extern const struct route v1_snapshot_routes[];
extern const struct route v1_file_routes[];
extern const struct route v1_coding_routes[];
extern const struct route v1_download_routes[];
extern const struct route v1_change_routes[];
extern const struct route v1_notebook_routes[];
extern const struct route v1_workspace_routes[];
extern const struct route v1_network_routes[];
extern const struct route v1_port_routes[];
extern const struct route v1_introspection_routes[];
extern const struct route v1_table_routes[];
extern const struct route v1_execute_routes[];
extern const struct route v1_once_routes[];
extern const struct route v1_execution_routes[];
