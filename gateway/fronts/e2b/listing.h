#pragma once

#include "gateway/http/request.h"
#include "sessions/workspace/public.h"

/* Answers with all of a tree, to some depth. */

struct listing_plan {
    const struct workspace *workspace;
    const char *path;
    int64_t depth;
    bool wants_details;
    const char *member;                                  /* that holds the array; NULL for none */
    json_t *(*describe)(const struct file_entry *entry); /* gives a new model */
};

bool listing_answer(struct http_request *request, const struct listing_plan *plan,
                    struct error *err);
