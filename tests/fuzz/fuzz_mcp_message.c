#include <assert.h>
#include <stdint.h>

#include "gateway/fronts/mcp/rpc.h"
#include "gateway/fronts/mcp/table_text.h"
#include "protocol/base/json_check.h"
#include "protocol/base/utf8.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void check_line(const struct buffer *message)
{
    assert(json_check_object(buffer_bytes(message)));
    assert(!memchr(message->data, '\n', message->len));
}

static void check_as_request(struct bytes text)
{
    enum revision revision = REVISION_2025_11_25;
    AUTO_BUFFER struct buffer response = {0};
    struct rpc_message message;
    struct rpc_fault fault;

    if (rpc_read(text, &message, &fault) &&
        (message.kind != RPC_REQUEST || rpc_choose_revision(&message, &revision, &fault))) {
        assert(revision < REVISION_COUNT);
        assert(message.kind != RPC_REQUEST || message.id.len > 0);
        rpc_fail(&fault, RPC_INTERNAL_ERROR, "any id can be answered");
    }
    rpc_write_fault(&response, message.id, &fault);
    check_line(&response);
}

static void check_as_kernels_value(struct bytes value)
{
    AUTO_BUFFER struct buffer copy = {0};
    AUTO_BUFFER struct buffer table = {0};
    AUTO_BUFFER struct buffer text = {0};

    rpc_add_value(&copy, value);
    check_line(&copy);
    table_write_json(value, &table);
    check_line(&table);
    table_write_text(value, &text);
    assert(utf8_is_valid(buffer_bytes(&text)));
}

/* Whatever a client or a kernel sends, what goes out is one line of JSON. */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct bytes text = {(const char *)data, size};

    check_as_request(text);
    if (json_check_object(text))
        check_as_kernels_value(text);
    return 0;
}
