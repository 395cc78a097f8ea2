#pragma once

#include <jansson.h>

#include "protocol/base/buffer.h"
#include "sessions/executions/options.h"
#include "sessions/kernel/public.h"

/* The host functions that a request offers to its cell: {NAME: {"doc"?, "signature"?}}. The kernel
 * finds them in the request's metadata: see cellblock_seed/functions.py. */

enum {
    HOST_CALL_MAX_BYTES = 4 * 1024 * 1024, /* of a call's arguments, and of its answer */
    HOST_CALL_DEFAULT_TIMEOUT_S = 300,
};

/* Sets `*out` to the offer as text, which the caller frees, or to NULL if it is absent or empty. */
bool function_offer_read(json_t *offer, const char **out, struct error *err);

/* Fails unless that kernel can make calls. */
bool function_offer_check_kernel(const struct kernel *kernel, bool is_sql, struct error *err);

/* HOST_CALL_MAX_BYTES, or what a message has room for. */
int64_t function_offer_max_bytes(const struct limits *limits);

/* Continues the open object of a request's metadata. */
void function_offer_add_metadata(const struct execution_options *options, struct buffer *out);
