#pragma once

#include "gateway/fronts/v1/front.h"

/* As later_answer, for an operation that may outlast a proxy's patience: see slow_reply.h. After a
 * success, `describe` appends the JSON that is sent with `status`. */
bool v1_answer_slowly(const struct call *call, struct pending *pending, int status,
                      void (*describe)(const struct outcome *outcome, struct buffer *json));
