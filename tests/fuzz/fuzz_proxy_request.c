/* Whatever a client sends, an origin must read at most one request, for the checked host. */

#include <assert.h>
#include <sys/param.h>

#include "kernel-shim/proxy/request.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static int stop(llhttp_t *parser)
{
    (void)parser;
    return HPE_PAUSED;
}

static void check_host(const struct egress_target *checked, struct bytes out)
{
    CLEANUP(proxy_head_clear) struct proxy_head head;
    struct egress_target named;
    struct bytes host;
    struct error err;

    proxy_head_init(&head, HTTP_REQUEST);
    if (!proxy_head_feed(&head, &out, &err)) {
        assert(err.kind == ERROR_TOO_LARGE);
        return;
    }
    assert(head.complete);
    assert(proxy_head_find(&head, "Host", &host) == 1);
    assert(egress_target_parse(host, 80, &named, &err));
    assert(strcmp(named.host.text, checked->host.text) == 0 && named.port == checked->port);
}

static void check_framing(bool done, struct bytes out)
{
    const llhttp_settings_t settings = {.on_message_complete = stop};
    llhttp_t origin;

    llhttp_init(&origin, HTTP_REQUEST, &settings);

    llhttp_errno_t result = llhttp_execute(&origin, out.data, out.len);

    /* An origin that rejects the request reads no second one. */
    if (result == HPE_OK || result == HPE_PAUSED)
        assert(done == (result == HPE_PAUSED));
    if (result == HPE_PAUSED)
        assert(llhttp_get_error_pos(&origin) == out.data + out.len);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    CLEANUP(proxy_request_clear) struct proxy_request request;
    AUTO_BUFFER struct buffer out = {0};
    struct bytes input = {(const char *)data, size};
    size_t step = size % 2 ? size : 1 + size % 7;
    struct error err;
    bool fed = true;

    proxy_request_init(&request);
    for (size_t at = 0; at < size && fed; at += step)
        fed =
            proxy_request_feed(&request, bytes_slice(input, at, MIN(at + step, size)), &out, &err);

    if (request.stage == PROXY_REQUEST_HEAD) {
        assert(out.len == 0);
    } else if (request.stage != PROXY_REQUEST_TUNNEL) {
        check_host(&request.target, buffer_bytes(&out));
        check_framing(request.stage == PROXY_REQUEST_DONE, buffer_bytes(&out));
    }
    return 0;
}
