#include "gateway/server/token_spreader.h"

#include "gateway/http/response.h"

void token_spreader_answer(const struct token_spreader *spreader, struct http_request *request,
                           int status, json_t *model)
{
    if (spreader->spread)
        spreader->spread(spreader->context, request, status, model);
    else if (model)
        http_respond_json(request, status, model);
    else
        http_respond_empty(request, status);
}
