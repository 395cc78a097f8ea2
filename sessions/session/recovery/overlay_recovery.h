#pragma once

#include "protocol/base/error.h"

/* An earlier gateway's overlays went with its mount namespace, but for those that a jail has. These
 * come in order, before any client is served. */
struct manager;

/* For a session that was running, before it is adopted or stopped. */
bool overlay_recovery_mount(struct manager *manager, const char *session_id, struct error *err);

/* Mounts the rest. The files of a session for which that fails are held: see workspace/hold.h. */
void overlay_recovery_mount_rest(struct manager *manager);

/* Begins to flatten those of the sessions that have stopped. */
void overlay_recovery_finish(struct manager *manager);
