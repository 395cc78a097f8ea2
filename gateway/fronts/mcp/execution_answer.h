#pragma once

#include "gateway/fronts/mcp/exchange.h"

/* Fills the exchange's answer from an execution as it is now. With an `offset` that is not
 * negative, the answer is only that page of its text. */
bool execution_answer(struct exchange *exchange, int64_t key, int64_t offset, struct error *err);
