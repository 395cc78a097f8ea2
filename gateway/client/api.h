#pragma once

#include <jansson.h>
#include <stdio.h>

#include "gateway/client/address.h"
#include "protocol/base/buffer.h"

/* Blocking requests to a gateway's /v1 routes. Each `path` starts with "/v1". */
struct api;

#define API_MAX_REPLY_BYTES (1024 * MIB)

/* `address` must outlive it. `token` and `ca_file` may be NULL. */
struct api *api_new(const struct address *address, const char *token, const char *ca_file);
void api_free(struct api *api);

/* Another to the same gateway, for a second thread. */
struct api *api_copy(const struct api *api);

struct api_request {
    const char *method;
    const char *path;
    struct bytes body;

    /* Takes the body of a successful reply, piece by piece. */
    bool (*take)(struct bytes piece, void *context, struct error *err);

    /* Called about once a second at least; returning false gives the request up. With NULL, a
     * request is given up shortly after an interrupt. */
    bool (*go_on)(void *context);
    void *context;
    bool prefers_events; /* to JSON, for a route that may give either */

    /* If it is set, the body is the next `file_bytes` of this. A file that ends sooner fails. */
    FILE *file;
    int64_t file_bytes;
};

/* A refusal fails with the gateway's own message. Otherwise `err->errnum` is ECANCELED for a
 * request that was given up, and ECONNRESET if the gateway could not be reached or heard out. */
bool api_send(struct api *api, const struct api_request *request, struct error *err);

/* As `take`, for a reply of which only the status matters. */
bool api_ignore_reply(struct bytes piece, void *context, struct error *err);

/* Whether the latest reply, or the one that is coming, is JSON. */
bool api_answers_json(const struct api *api);

/* Appends the reply to `out`: a checked JSON object (see json_raw.h), or nothing after a 204. */
bool api_call(struct api *api, const char *method, const char *path, struct bytes body,
              struct buffer *out, struct error *err);

/* For replies that hold nothing of a kernel's. `body` may be NULL. A 204 gives an empty object. */
json_t *api_json(struct api *api, const char *method, const char *path, const json_t *body,
                 struct error *err);
