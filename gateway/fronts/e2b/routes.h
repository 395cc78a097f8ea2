#pragma once

#include "gateway/server/router.h"

/* Each table's front is a struct e2b. dialects.h says what the calls of each dialect hold. */

/* In e2b_control. */
extern const struct route e2b_sandbox_routes[];
extern const struct route e2b_list_routes[];
extern const struct route e2b_network_routes[];
extern const struct route e2b_pause_routes[];
extern const struct route e2b_fork_routes[];
extern const struct route e2b_snapshot_routes[];
extern const struct route e2b_template_routes[];
extern const struct route e2b_tag_routes[];
extern const struct route e2b_volume_routes[];
extern const struct route e2b_unsupported_routes[];

/* In e2b_volume, and in e2b_upload. */
extern const struct route e2b_volume_content_routes[];
extern const struct route e2b_template_upload_routes[];

/* In e2b_sandbox. */
extern const struct route e2b_code_routes[];
extern const struct route e2b_context_routes[];

/* In e2b_transfer. */
extern const struct route e2b_transfer_routes[];

/* In e2b_unary_rpc. */
extern const struct route e2b_filesystem_routes[];
extern const struct route e2b_process_routes[];
extern const struct route e2b_watcher_routes[];

/* In e2b_streaming_rpc. */
extern const struct route e2b_process_streams[];
extern const struct route e2b_watch_streams[];
