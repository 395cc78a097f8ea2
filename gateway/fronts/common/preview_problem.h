#pragma once

#include "gateway/http/request.h"

/* From now on the request's problems bear the header Cellblock-Preview-Error, which no server in a
 * jail can set, and are pages if the client takes HTML. */
void preview_problem_use(struct http_request *request);

/* Whether a browser would show the answer as a page, in a tab or a frame. Outside HTTPS and
 * localhost a browser does not say, and this goes by what it accepts. */
bool preview_is_navigation(const struct http_request *request);
