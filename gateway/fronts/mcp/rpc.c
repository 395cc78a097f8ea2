#include "gateway/fronts/mcp/rpc.h"

#include <ctype.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/param.h>

#include "protocol/base/json_check.h"
#include "protocol/base/members.h"

#define VERSION_KEY "io.modelcontextprotocol/protocolVersion"
#define CAPABILITIES_KEY "io.modelcontextprotocol/clientCapabilities"

enum {
    MAX_ID_BYTES = 1024,
    MAX_NUMBER_BYTES = 64,
    MAX_VALUE_DEPTH = 32,
};

static const char *const revision_names[REVISION_COUNT] = {"2024-11-05", "2025-03-26", "2025-06-18",
                                                           "2025-11-25", "2026-07-28"};

const char *revision_name(enum revision revision)
{
    return revision_names[revision];
}

bool revision_parse(struct bytes name, enum revision *revision)
{
    for (enum revision each = 0; each < REVISION_COUNT; each++) {
        if (bytes_is(name, revision_names[each])) {
            *revision = each;
            return true;
        }
    }
    return false;
}

bool revision_is_stateless(enum revision revision)
{
    return revision >= REVISION_2026_07_28;
}

void revision_write_all(struct buffer *out)
{
    buffer_add(out, "[");
    for (size_t i = REVISION_COUNT; i-- > 0;)
        buffer_format(out, "\"%s\"%s", revision_names[i], i > 0 ? "," : "]");
}

bool rpc_fail(struct rpc_fault *fault, enum rpc_code code, const char *format, ...)
{
    va_list args;

    fault->code = code;
    va_start(args, format);
    vsnprintf(fault->message, sizeof(fault->message), format, args);
    va_end(args);
    return false;
}

bool rpc_refuse_version(struct rpc_fault *fault, struct bytes requested)
{
    snprintf(fault->requested, sizeof(fault->requested), "%.*s",
             (int)MIN(requested.len, sizeof(fault->requested)), requested.data);
    return rpc_fail(fault, RPC_UNSUPPORTED_VERSION, "protocol version \"%s\" is not supported",
                    fault->requested);
}

/* The checker takes only objects, so `text` is made the one member of one. */
static bool refuse_other_value(struct bytes text, struct rpc_fault *fault)
{
    AUTO_BUFFER struct buffer wrapped = {0};

    MEMBERS_WRITE(&wrapped, MEMBER_RAW("", text));

    struct json_raw_cursor members = {.container = buffer_bytes(&wrapped)};
    if (!json_check_object(members.container) || !json_raw_next(&members) ||
        json_raw_next(&members))
        return rpc_fail(fault, RPC_PARSE_ERROR, "the message is not JSON in UTF-8");
    return rpc_fail(fault, RPC_INVALID_REQUEST, "%s",
                    json_raw_is_array(text) ? "batches are not supported: send each message alone"
                                            : "a message must be a JSON object");
}

static bool is_id(struct bytes value)
{
    return value.len > 0 && value.len <= MAX_ID_BYTES &&
           (value.data[0] == '"' || value.data[0] == '-' || isdigit((unsigned char)value.data[0]));
}

static bool is_object_or_nothing(struct bytes value)
{
    return value.len == 0 || json_raw_is_object(value) || bytes_is(value, "null");
}

static bool read_meta(struct rpc_message *request, struct rpc_fault *fault)
{
    static const char *const keys[] = {"progressToken", VERSION_KEY, CAPABILITIES_KEY};
    struct bytes meta = json_raw_member(request->params, "_meta");
    struct bytes values[ARRAY_LEN(keys)];

    if (!is_object_or_nothing(meta))
        return rpc_fail(fault, RPC_INVALID_PARAMS, "\"_meta\" must be an object");
    members_pick(meta, keys, ARRAY_LEN(keys), values);
    if (is_id(values[0]))
        request->progress_token = values[0];
    else if (values[0].len > 0 && !bytes_is(values[0], "null"))
        return rpc_fail(fault, RPC_INVALID_PARAMS,
                        "\"progressToken\" must be a number, or a string of under %d bytes",
                        MAX_ID_BYTES);
    request->version = values[1];
    request->has_capabilities = json_raw_is_object(values[2]);
    return request->version.len == 0 || json_raw_is_string(request->version) ||
           rpc_fail(fault, RPC_INVALID_PARAMS, "\"" VERSION_KEY "\" must be a string");
}

bool rpc_read(struct bytes text, struct rpc_message *message, struct rpc_fault *fault)
{
    enum {
        JSONRPC,
        ID,
        METHOD,
        PARAMS,
        RESULT,
        ERROR
    };
    static const char *const keys[] = {"jsonrpc", "id", "method", "params", "result", "error"};
    struct bytes values[ARRAY_LEN(keys)];

    *message = (struct rpc_message){0};
    if (!json_check_object(text))
        return refuse_other_value(text, fault);
    members_pick(text, keys, ARRAY_LEN(keys), values);
    if (is_id(values[ID]))
        message->id = values[ID];
    if (!json_raw_says(values[JSONRPC], "2.0"))
        return rpc_fail(fault, RPC_INVALID_REQUEST, "\"jsonrpc\" must be \"2.0\"");
    if (values[METHOD].len == 0 && (values[RESULT].len > 0 || values[ERROR].len > 0)) {
        message->kind = RPC_RESPONSE;
        return true;
    }
    if (!json_raw_is_string(values[METHOD]))
        return rpc_fail(fault, RPC_INVALID_REQUEST, "\"method\" must be a string");
    if (values[ID].len != message->id.len)
        return rpc_fail(fault, RPC_INVALID_REQUEST,
                        "\"id\" must be a number, or a string of under %d bytes", MAX_ID_BYTES);
    message->kind = message->id.len > 0 ? RPC_REQUEST : RPC_NOTIFICATION;
    message->method = values[METHOD];
    if (json_raw_is_object(values[PARAMS]))
        message->params = values[PARAMS];
    if (message->kind == RPC_NOTIFICATION)
        return true;
    if (!is_object_or_nothing(values[PARAMS]))
        return rpc_fail(fault, RPC_INVALID_PARAMS, "\"params\" must be an object");
    return read_meta(message, fault);
}

bool rpc_is_request(const struct rpc_message *message, const char *method)
{
    return message->kind == RPC_REQUEST && json_raw_says(message->method, method);
}

/* A client that cannot speak the answer disconnects. */
static bool negotiate(struct bytes wish, enum revision *revision, struct rpc_fault *fault)
{
    if (!json_raw_is_string(wish))
        return rpc_fail(fault, RPC_INVALID_PARAMS, "\"protocolVersion\" must be a string");
    if (!revision_parse(json_raw_inside(wish), revision) || revision_is_stateless(*revision))
        *revision = REVISION_2025_11_25;
    return true;
}

bool rpc_choose_revision(const struct rpc_message *request, enum revision *revision,
                         struct rpc_fault *fault)
{
    struct bytes named = json_raw_inside(request->version);

    if (rpc_is_request(request, "initialize"))
        return negotiate(json_raw_member(request->params, "protocolVersion"), revision, fault);
    if (request->version.len > 0 && !revision_parse(named, revision))
        return rpc_refuse_version(fault, named);
    if (!revision_is_stateless(*revision) && !rpc_is_request(request, "server/discover"))
        return true;
    return (request->version.len > 0 && request->has_capabilities) ||
           rpc_fail(fault, RPC_INVALID_PARAMS,
                    "\"_meta\" needs \"" VERSION_KEY "\" and \"" CAPABILITIES_KEY "\"");
}

/* JSON-RPC has null for an id that could not be read, but MCP's schema leaves it out. */
void rpc_write_fault(struct buffer *out, struct bytes id, const struct rpc_fault *fault)
{
    MEMBERS_OPEN(out, MEMBER_TEXT("jsonrpc", "2.0"), MEMBER_RAW("id", id));
    members_add_key(out, "error");
    MEMBERS_OPEN(out, MEMBER_INT("code", fault->code), MEMBER_TEXT("message", fault->message));
    if (fault->code == RPC_UNSUPPORTED_VERSION) {
        members_begin(out, "data", "{");
        members_add_key(out, "supported");
        revision_write_all(out);
        MEMBERS_CLOSE(out, MEMBER_TEXT("requested", fault->requested));
    }
    buffer_add(out, "}}");
}

static void add_scalar(struct buffer *out, struct bytes value)
{
    AUTO_BUFFER struct buffer text = {0};

    if (json_raw_is_string(value)) {
        json_raw_decode(value, &text);
        json_raw_add_string(out, buffer_bytes(&text));
    } else {
        buffer_append(out, value.len > 0 && value.len <= MAX_NUMBER_BYTES ? value : BYTES("null"));
    }
}

static void add_nested(struct buffer *out, struct bytes value, int depth)
{
    struct json_raw_cursor items = {.container = value};
    bool is_object = json_raw_is_object(value);

    if (!is_object && !json_raw_is_array(value)) {
        add_scalar(out, value);
        return;
    }
    if (depth == MAX_VALUE_DEPTH) {
        buffer_add(out, "null");
        return;
    }
    buffer_add(out, is_object ? "{" : "[");
    while (json_raw_next(&items)) {
        members_separate(out);
        if (is_object) {
            add_scalar(out, items.key);
            buffer_add(out, ":");
        }
        add_nested(out, items.value, depth + 1);
    }
    buffer_add(out, is_object ? "}" : "]");
}

void rpc_add_value(struct buffer *out, struct bytes value)
{
    add_nested(out, value, 0);
}
