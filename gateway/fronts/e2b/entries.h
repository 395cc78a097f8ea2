#pragma once

#include <jansson.h>

#include "gateway/server/router.h"
#include "sessions/session/public.h"
#include "sessions/workspace/public.h"

/* Paths and files as E2B names them. */

/* Where a call's paths start. It borrows both. */
struct path_origin {
    const char *home;    /* for ~ */
    const char *workdir; /* for any other that is relative */
};

struct path_origin entry_origin(const struct call *call);

/* A client's path as an absolute one, which the caller frees. */
char *entry_resolve_path(struct path_origin origin, const char *path);

/* The same, for a member of a sandbox's call's body. */
char *entry_read_path(const struct call *call, const char *key, struct error *err);

/* Whether the session's jail must first be made ready for work on that path, and if so how. At E2B
 * the file calls may write anywhere, whoever their user is. */
bool entry_must_wait(const struct session *session, const char *path, bool changes,
                     enum jail_need *need);

/* A new EntryInfo, of an entry that has its details. */
json_t *entry_model(const struct file_entry *entry);

/* A new object, or NULL if there are none. */
json_t *entry_metadata(const struct string_list *labels);

/* Adds the labels that a request's X-Metadata- headers give. */
bool entry_read_metadata(const struct http_request *request, struct string_list *labels,
                         struct error *err);
