#pragma once

#include "gateway/fronts/jupyter/registry.h"

/* /api/contents and /files, on a token's named workspace. */
struct contents;

/* Adds its routes. */
struct contents *contents_new(struct registry *registry, struct router *router);

/* Once no request is left. */
void contents_free(struct contents *contents);
