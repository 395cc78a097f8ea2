#pragma once

#include "gateway/fronts/e2b/entries.h"
#include "gateway/fronts/e2b/front.h"
#include "gateway/fronts/e2b/upload_body.h"

/* Stores a request's files one after another, and lets the disk set the pace. */

/* All that it points to is copied, but for `e2b` and `owner`. */
struct intake_plan {
    struct e2b *e2b;
    const struct owner *owner;
    const struct workspace *workspace;
    const char *sandbox; /* the id of the one that has that workspace; or else */
    const char *volume;  /* its name */

    const char *path;                 /* in place of the one file's own name; or NULL */
    struct path_origin origin;        /* for a sandbox, whose paths are as its client wrote them */
    const struct string_list *labels; /* may be NULL */
    int64_t mode;                     /* -1 for the usual one */

    /* A new model of a stored file, and the answer, which borrows an array of those. */
    json_t *(*describe)(const struct file_entry *entry, const struct string_list *labels);
    void (*answer)(struct http_request *request, json_t *models);
};

/* Takes over the request and `upload_body`. */
void intake_start(struct http_request *request, struct upload_body *upload_body,
                  const struct intake_plan *plan);
