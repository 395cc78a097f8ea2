#pragma once

#include "gateway/fronts/jupyter/registry.h"

/* Which of a token's named workspaces a request for contents, terminals or events means, and under
 * which profile. Jupyter's routes have no place for either, so a header or a parameter says. */

#define WORKSPACE_CHOICE_DEFAULT "jupyter"

/* NULL unless the request names one. */
const char *workspace_choice_named(const struct http_request *request);
const char *workspace_choice_profile(const struct http_request *request);

/* The named one, or else the default. */
const char *workspace_choice_name(const struct http_request *request);

/* The id of a session whose files are meant in its place, or NULL. Only contents heed it. */
const char *workspace_choice_session(const struct http_request *request);

/* Fills a zeroed `workspace`, and makes it if need be. It has the profile's mounts. */
bool workspace_choice_open(const struct registry *registry, const struct call *call,
                           struct workspace *workspace, struct error *err);

/* The path of the document that a new binding is for, which the caller frees. JupyterLab first
 * binds a random name in the document's folder, and gives the real one as `name`, which may be
 * NULL. */
char *workspace_choice_document(const char *path, const char *name);

/* Whether the owner's workspace has that document, or the folder at the top of its path. */
bool workspace_choice_holds(const struct registry *registry, const struct owner *owner,
                            const char *workspace, const char *document);

/* The workspace for a new kernel, or NULL for one of its own. Kernels are not to share files merely
 * because their token has a workspace, so it must be named, or hold `document`, which may be NULL.
 * The call's front is the registry. */
const char *workspace_choice_for_kernel(const struct call *call, const char *document);

/* The "path" of POST /api/kernels is meant to be a folder's, but jupyter-mcp-server gives its
 * notebook's. Accepts NULL. */
bool workspace_choice_is_notebook(const char *path);
