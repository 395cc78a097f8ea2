#pragma once

#include <jansson.h>

#include "gateway/http/request.h"

/* What tells the other nodes of a change to the tokens or the sign-outs. Outside a cluster it is
 * {0}. */
struct token_spreader {
    void (*spread)(void *context, struct http_request *request, int status, json_t *model);
    void *context;
};

/* Answers the request once they have been told. Takes over `model`, which is NULL for no body. */
void token_spreader_answer(const struct token_spreader *spreader, struct http_request *request,
                           int status, json_t *model);
