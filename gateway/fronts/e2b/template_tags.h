#pragma once

#include "gateway/server/router.h"
#include "protocol/base/string_list.h"

/* Adds the body's "tags" to those in `tags`, and checks that the template can have them all. */
bool template_read_tags(const struct call *call, const char *template, struct string_list *tags,
                        struct error *err);

/* Appends a {"tag", "buildID", "createdAt"} for each tag of the caller's template. */
bool template_list_tags(const struct call *call, const char *template, json_t *models,
                        struct error *err);
