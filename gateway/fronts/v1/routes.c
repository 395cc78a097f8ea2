#include "gateway/fronts/v1/routes.h"

void v1_add_routes(struct v1 *v1, struct router *router)
{
    router_add(router, v1_command_routes, v1);
    router_add(router, v1_session_routes, v1);
    router_add(router, v1_overview_routes, v1);
    router_add(router, v1_limit_routes, v1);
    router_add(router, v1_fork_routes, v1);
    router_add(router, v1_snapshot_routes, v1);
    router_add(router, v1_network_routes, v1);
    if (v1->options->previews)
        router_add(router, v1_port_routes, v1);
    router_add(router, v1_file_routes, v1);
    router_add(router, v1_coding_routes, v1);
    router_add(router, v1_download_routes, v1);
    router_add(router, v1_change_routes, v1);
    router_add(router, v1_notebook_routes, v1);
    router_add(router, v1_workspace_routes, v1);
    router_add(router, v1_introspection_routes, v1);
    router_add(router, v1_table_routes, v1);
    router_add(router, v1_execute_routes, v1);
    router_add(router, v1_once_routes, v1);
    router_add(router, v1_execution_routes, v1);
}
