#pragma once

#include "sessions/session/manager.h"

/* Sessions that are made for commands, and start no kernel. */

/* As ops_create. Its commands get the variables and the installation of the request's kernel, if
 * that names one. Cancel it with session_abandon. */
struct session *ops_create_for_commands(struct manager *manager,
                                        const struct session_request *request, struct error *err);

/* For one that is ending: it is deleted, as after session_end_keeping_files, if it has no files of
 * its own. An observer may call it. */
void ops_keep_only_for_files(struct session *session);
