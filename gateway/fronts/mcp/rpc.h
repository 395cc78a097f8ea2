#pragma once

#include "protocol/base/buffer.h"
#include "protocol/base/error.h"

/* JSON-RPC as MCP uses it. Values are raw JSON (see json_raw.h), borrowed from the text read. */

#define RPC_MAX_MESSAGE_BYTES (16 * MIB)

/* Oldest first. The last has no handshake: each request names it. */
enum revision {
    REVISION_2024_11_05,
    REVISION_2025_03_26,
    REVISION_2025_06_18,
    REVISION_2025_11_25,
    REVISION_2026_07_28,
    REVISION_COUNT,
};

const char *revision_name(enum revision revision);
bool revision_parse(struct bytes name, enum revision *revision);
bool revision_is_stateless(enum revision revision);

/* Appends a JSON array of their names, newest first. */
void revision_write_all(struct buffer *out);

enum rpc_code {
    RPC_OK = 0,
    RPC_PARSE_ERROR = -32700,
    RPC_INVALID_REQUEST = -32600,
    RPC_METHOD_NOT_FOUND = -32601,
    RPC_INVALID_PARAMS = -32602,
    RPC_INTERNAL_ERROR = -32603,
    RPC_RESOURCE_NOT_FOUND = -32002,
    RPC_HEADER_MISMATCH = -32020,
    RPC_UNSUPPORTED_VERSION = -32022,
};

struct rpc_fault {
    enum rpc_code code;
    char message[1024];
    char requested[64]; /* for RPC_UNSUPPORTED_VERSION */
};

/* Both return false. */
bool rpc_fail(struct rpc_fault *fault, enum rpc_code code, const char *format, ...) PRINTF_LIKE(3);
bool rpc_refuse_version(struct rpc_fault *fault, struct bytes requested);

enum rpc_kind {
    RPC_REQUEST,
    RPC_NOTIFICATION,
    RPC_RESPONSE,
};

struct rpc_message {
    enum rpc_kind kind;
    struct bytes id;
    struct bytes method;
    struct bytes params; /* an object, or absent */

    /* From a request's _meta. */
    struct bytes progress_token;
    struct bytes version;
    bool has_capabilities;
};

/* After a failure, `message->id` is still set if the text had a valid one. */
bool rpc_read(struct bytes text, struct rpc_message *message, struct rpc_fault *fault);

bool rpc_is_request(const struct rpc_message *message, const char *method);

/* Changes `*revision`, which starts as what the transport knows, to the one that governs a request:
 * that of its _meta or, for "initialize", the one to agree on. */
bool rpc_choose_revision(const struct rpc_message *request, enum revision *revision,
                         struct rpc_fault *fault);

/* Appends an error response. `id` may be absent. */
void rpc_write_fault(struct buffer *out, struct bytes id, const struct rpc_fault *fault);

/* Appends a kernel's JSON in a form that every client reads: on one line, without lone surrogates,
 * and with null for what nests very deeply. An absent value becomes null. */
void rpc_add_value(struct buffer *out, struct bytes value);
