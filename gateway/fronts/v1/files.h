#pragma once

#include <limits.h>

#include "gateway/fronts/common/file_download.h"
#include "sessions/store/public.h"
#include "sessions/workspace/public.h"

/* The file routes, which are the same for a session's workspace and for a named one. Each function
 * that takes a call acts on `call->path`, as a route's handler would. */

/* A change goes into the audit log under `subject`, with the workspace's `name` if it has one. */
bool v1_files_serve(const struct call *call, const struct workspace *workspace,
                    struct audit_subject subject, const char *name, struct error *err);

bool v1_files_upload(const struct call *call, const struct workspace *workspace, struct error *err);

/* Permission bits, from octal digits. */
bool v1_files_read_mode(const char *digits, mode_t *mode, struct error *err);

/* A FILE_LIST for the page that ?limit= and ?after= ask for. */
struct v1_page {
    struct file_request request;
    char after[NAME_MAX + 1];
};

bool v1_files_read_page(const struct call *call, struct v1_page *page, struct error *err);

/* Each makes a new value. */
json_t *v1_files_cursor(const struct file_result *result);
json_t *v1_files_entry(const struct file_entry *entry);
