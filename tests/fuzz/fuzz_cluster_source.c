/* A list of nodes, written out again, must read as the same list. */

#include <assert.h>

#include "gateway/cluster/discovery.h"
#include "gateway/server/tag.h"
#include "protocol/base/buffer.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    CLEANUP(discovery_list_clear) struct discovery_list list = {0};
    CLEANUP(discovery_list_clear) struct discovery_list again = {0};
    AUTO_BUFFER struct buffer text = {0};
    struct error err;
    uint32_t tag;

    buffer_append(&text, (struct bytes){(const char *)data, size});
    assert(!tag_parse(buffer_bytes(&text).data, &tag) || size >= TAG_DIGITS);
    if (!discovery_parse((struct bytes){(const char *)data, size}, &list, &err))
        return 0;

    buffer_clear(&text);
    for (size_t i = 0; i < list.count; i++)
        buffer_format(&text, "%s:%u\n", list.items[i].host.text, list.items[i].port);

    bool is_read = discovery_parse(buffer_bytes(&text), &again, &err);
    assert(is_read && again.count == list.count && list.count <= DISCOVERY_MAX_ADDRESSES);
    for (size_t i = 0; i < list.count; i++)
        assert(discovery_is_same_address(&list.items[i], &again.items[i]) &&
               list.items[i].port != 0);
    return 0;
}
