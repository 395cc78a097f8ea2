#pragma once

#include "gateway/server/router.h"

/* Answers a sandbox's call with an execution's lines as they come. The SDKs' only way to stop code
 * is to hang up, so that cancels it. */
void code_stream_answer(const struct call *call, int64_t key);
