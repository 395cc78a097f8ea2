#pragma once

#include "gateway/http/request.h"
#include "gateway/server/keyring.h"
#include "protocol/base/string_list.h"

/* Who may call, and from where. */
struct access_options {
    struct keyring keyring;
    struct sign_outs *sign_outs; /* borrowed; set before the first request */
    bool allow_anonymous;
    bool loopback;              /* the gateway listens on a loopback address */
    struct string_list hosts;   /* beside the loopback's own names */
    struct string_list origins; /* beside the gateway's own */
};

/* Each answers the request itself when it returns false or NULL. */

/* Refuses what a web page elsewhere makes a browser send: a foreign Origin, or a Host that was
 * pointed at the loopback. Answers CORS preflights, and adds CORS headers for allowed origins. */
bool access_check_source(const struct access_options *options, struct http_request *request);

/* Takes the token from "Authorization: token T" (or Bearer), or from "?token=T". Without one, it
 * takes what browser_key.h describes. The owner is borrowed. */
struct owner *access_check_token(const struct access_options *options,
                                 struct http_request *request);

/* Answers 401, and records the failure. */
void access_refuse(struct http_request *request, bool had_token, const char *message);

/* Admits an admin's token, or one that is only for the metrics. */
bool access_check_monitor(const struct access_options *options, struct http_request *request);

/* The two halves of access_check_token, for a protocol that carries tokens elsewhere. Neither
 * answers. `token` is NULL if there was none. */
struct owner *access_find_owner(const struct access_options *options, const char *token);
void access_record_failure(const struct http_request *request, bool had_token);
