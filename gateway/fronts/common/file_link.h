#pragma once

#include "gateway/fronts/common/link_grant.h"
#include "protocol/base/buffer.h"

/* A link by which anyone can download one of a session's files, until it expires. */

#define FILE_LINK_GRANT_NAME "grant"

/* The gateway's own URL, as the maker of `request` reaches it. The caller frees it. */
char *file_link_base(const struct previews *previews, const struct http_request *request,
                     const char *base_url);

/* Describes the file, which must be one that outlasts the jail. The outcome has `files`. */
struct pending *file_link_find(const struct workspace *workspace, const char *path,
                               struct error *err);

/* A new {"url", "expires_at"}. `entry` comes from file_link_find. */
json_t *file_link_new(const struct previews *previews, const char *base, const struct owner *caller,
                      const char *session_id, const struct file_entry *entry, int64_t expires_s,
                      struct error *err);

/* Appends a path as a URL has it. */
void file_link_add_path(struct buffer *url, const char *path);
