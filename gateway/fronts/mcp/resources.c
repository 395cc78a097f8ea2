#include "gateway/fronts/mcp/resources.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/param.h>

#include "gateway/fronts/mcp/pictures.h"
#include "protocol/base/alloc.h"
#include "protocol/base/base64.h"
#include "protocol/base/members.h"
#include "sessions/executions/public.h"
#include "sessions/session/public.h"

#define URI(session, execution, index) \
    RESOURCE_PREFIX session "/executions/" execution "/outputs/" index

/* As base64 it stays within the 10 MiB that the TypeScript client takes in a line on stdio. */
#define PART_BYTES (7 * MIB)
#define MAX_WHOLE_BYTES (64 * MIB)

char *resources_uri(const char *session_id, const char *execution_id, size_t index)
{
    return alloc_format(URI("%s", "%s", "%zu"), session_id, execution_id, index);
}

static bool respond_with_list(const struct mcp_call *call, const char *key, struct bytes items)
{
    AUTO_BUFFER struct buffer result = {0};

    buffer_add(&result, "{");
    members_begin(&result, key, "[");
    buffer_append(&result, items);
    buffer_add(&result, "]");
    exchange_respond_cacheable(call->exchange, &result, CACHE_FOR_ALL);
    return true;
}

bool resources_list(const struct mcp_call *call, struct rpc_fault *fault)
{
    return respond_with_list(call, "resources", BYTES(""));
}

bool resources_list_templates(const struct mcp_call *call, struct rpc_fault *fault)
{
    AUTO_BUFFER struct buffer item = {0};

    MEMBERS_WRITE(
        &item, MEMBER_TEXT("name", "output"),
        MEMBER_TEXT("description", "One output of a cell at its full size, counting from 0"),
        MEMBER_TEXT("uriTemplate", URI("{session}", "{id}", "{index}")));
    return respond_with_list(call, "resourceTemplates", buffer_bytes(&item));
}

bool resources_parse_uri(struct bytes uri, struct resource_address *address, struct error *err)
{
    char index[10] = "";
    char part[10] = "";
    int end = -1;

    sscanf(uri.data, URI("%36[0-9a-f-]", "%36[0-9a-f-]", "%9[0-9]") "%n?part=%9[0-9]%n",
           address->session.text, address->execution.text, index, &end, part, &end);
    address->index = strtoul(index, NULL, 10);
    address->part = strtoul(part, NULL, 10);
    return (size_t)end == uri.len ||
           error_set(err, ERROR_NOT_FOUND, "there is no resource \"%.200s\"", uri.data);
}

static bool load(const struct mcp_call *call, const struct resource_address *address,
                 struct outputs *outputs, struct buffer *item, const char **type, struct error *err)
{
    AUTO_FOUND struct found found = {0};
    int64_t key;

    if (!ops_find(call->mcp->manager, call->client->caller, address->session.text, &found, err) ||
        !history_find(call->mcp->store, found.record, address->execution.text, &key, err) ||
        !output_read_one(call->mcp->store, key, address->index, outputs, err))
        return false;
    for (const char *const *wanted = picture_types; *wanted; wanted++) {
        if (outputs_item(outputs, address->index, *wanted, item, type, err))
            return true;
    }
    return outputs_item(outputs, address->index, NULL, item, type, err);
}

static bool choose_part(const struct mcp_client *client, struct bytes whole, size_t number,
                        struct bytes *part, struct error *err)
{
    size_t count = MAX(1, howmany(whole.len, PART_BYTES));

    if (number > count)
        return error_set(err, ERROR_NOT_FOUND, "the last part is %zu", count);
    *part = number > 0
                ? bytes_slice(whole, (number - 1) * PART_BYTES, MIN(whole.len, number * PART_BYTES))
                : whole;
    return part->len <= (client->takes_large_messages ? MAX_WHOLE_BYTES : PART_BYTES) ||
           error_set(err, ERROR_TOO_LARGE,
                     "its %zu bytes are too many for one message: add ?part=1 to the URI, and so "
                     "on up to ?part=%zu",
                     whole.len, count);
}

static enum rpc_code code_of(const struct error *err, enum revision revision)
{
    if (err->kind == ERROR_NOT_FOUND && !revision_is_stateless(revision))
        return RPC_RESOURCE_NOT_FOUND;
    return err->kind == ERROR_FAILED ? RPC_INTERNAL_ERROR : RPC_INVALID_PARAMS;
}

bool resources_read(const struct mcp_call *call, struct rpc_fault *fault)
{
    struct bytes named = json_raw_member(call->params, "uri");
    AUTO_OUTPUTS struct outputs *outputs = outputs_new();
    AUTO_BUFFER struct buffer uri = {0};
    AUTO_BUFFER struct buffer item = {0};
    AUTO_BUFFER struct buffer result = {0};
    struct resource_address address = {0};
    struct bytes part = {0};
    const char *type = NULL;
    struct error err;

    if (!json_raw_is_string(named))
        return rpc_fail(fault, RPC_INVALID_PARAMS, "\"uri\" must be a string");
    json_raw_decode(named, &uri);
    if (!resources_parse_uri(buffer_bytes(&uri), &address, &err) ||
        !load(call, &address, outputs, &item, &type, &err) ||
        !choose_part(call->client, buffer_bytes(&item), address.part, &part, &err))
        return rpc_fail(fault, code_of(&err, call->client->revision), "%s", err.message);

    buffer_add(&result, "{");
    members_begin(&result, "contents", "[");
    MEMBERS_OPEN(&result, MEMBER_STRING("uri", buffer_bytes(&uri)), MEMBER_TEXT("mimeType", type));
    members_begin(&result, "blob", "\"");
    base64_encode(part, &result);
    buffer_add(&result, "\"}]");
    exchange_respond_cacheable(call->exchange, &result, CACHE_NEVER);
    return true;
}
